//! What changed between two states of a directory. Subtrees that they share are not visited.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::{InodeId, Namespace, Node, name_order};

/// Paths are relative to the directory compared, and are those of the earlier state where there is one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Difference {
    Modified(Vec<u8>),
    Created(Vec<u8>),
    Deleted(Vec<u8>),
    Renamed(Vec<u8>, Vec<u8>),
}

/// A node, and its path in its own state.
type Placed = (Node, Vec<u8>);

impl Namespace {
    /// In no order: sorting them needs no lock.
    pub fn differences(&self, earlier: Node, later: Node) -> Vec<Difference> {
        let mut walk = Walk {
            namespace: self,
            found: Vec::new(),
            left: Vec::new(),
            came: Vec::new(),
            arrivals: HashMap::default(),
        };
        let mut pairs = vec![((earlier, Vec::new()), (later, Vec::new()))];
        let mut indexed = 0;
        // A pair that a rename makes can hold further renames.
        while !pairs.is_empty() {
            while let Some((old, new)) = pairs.pop() {
                walk.compare(old, new, &mut pairs);
            }
            if !walk.left.is_empty() {
                (indexed..walk.came.len())
                    .for_each(|index| walk.index_arrivals(walk.came[index].clone()));
                indexed = walk.came.len();
            }
            for old in std::mem::take(&mut walk.left) {
                match walk.arrivals.get(&self.view(old.0).id) {
                    Some(new) => {
                        walk.found.push(Difference::Renamed(old.1.clone(), new.1.clone()));
                        pairs.push((old, new.clone()));
                    }
                    None => walk.left.push(old),
                }
            }
        }
        walk.finish()
    }
}

struct Walk<'a> {
    namespace: &'a Namespace,
    found: Vec<Difference>,
    /// Entries that a directory lost, and has no known new place.
    left: Vec<Placed>,
    /// Entries that a directory gained, with their paths in the later state.
    came: Vec<(Placed, Vec<u8>)>,
    /// All at or below those, by id.
    arrivals: HashMap<InodeId, Placed>,
}

impl Walk<'_> {
    fn compare(&mut self, old: Placed, new: Placed, pairs: &mut Vec<(Placed, Placed)>) {
        if old.0 == new.0 {
            return;
        }
        let namespace = self.namespace;
        let before = (self.left.len(), self.came.len());
        let [mut olds, mut news] = [old.0, new.0].map(|node| namespace.children(node).peekable());
        loop {
            // Both are in the order of names, and most of their entries are the same nodes.
            let order = match (olds.peek(), news.peek()) {
                (None, None) => break,
                (Some(child), Some(twin)) if child == twin => {
                    _ = (olds.next(), news.next());
                    continue;
                }
                (Some(&child), Some(&twin)) => {
                    name_order(namespace.view(child).name, namespace.view(twin).name)
                }
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            match (olds.next_if(|_| order.is_le()), news.next_if(|_| order.is_ge())) {
                (Some(child), Some(twin))
                    if namespace.view(child).id == namespace.view(twin).id =>
                {
                    pairs.push((self.place(child, &old.1), self.place(twin, &new.1)))
                }
                (left, came) => {
                    self.left.extend(left.map(|child| self.place(child, &old.1)));
                    let placed = |child| (self.place(child, &new.1), self.place(child, &old.1).1);
                    self.came.extend(came.map(placed));
                }
            }
        }
        let state =
            |node| (namespace.view(node).attributes, namespace.quota(node), namespace.data(node));
        if before != (self.left.len(), self.came.len()) || state(old.0) != state(new.0) {
            self.found.push(Difference::Modified(old.1));
        }
    }

    fn index_arrivals(&mut self, (top, _): (Placed, Vec<u8>)) {
        let mut pending = vec![top];
        while let Some((node, path)) = pending.pop() {
            pending.extend(self.namespace.children(node).map(|child| self.place(child, &path)));
            self.arrivals.insert(self.namespace.view(node).id, (node, path));
        }
    }

    fn place(&self, child: Node, parent: &[u8]) -> Placed {
        let separator: &[u8] = if parent.is_empty() { b"" } else { b"/" };
        (child, [parent, separator, self.namespace.view(child).name].concat())
    }

    fn finish(self) -> Vec<Difference> {
        let Self { mut found, left, came, .. } = self;
        let targets = found.iter().filter_map(|difference| match difference {
            Difference::Renamed(_, target) => Some(target.clone()),
            _ => None,
        });
        let targets: foldhash::HashSet<_> = targets.collect();
        let created = came.into_iter().filter(|((_, path), _)| !targets.contains(path));
        found.extend(created.map(|(_, under_old_parent)| Difference::Created(under_old_parent)));
        found.extend(left.into_iter().map(|(_, path)| Difference::Deleted(path)));
        found
    }
}

impl Difference {
    /// The same change, seen from the later state.
    pub fn reversed(self) -> Self {
        match self {
            Self::Modified(path) => Self::Modified(path),
            Self::Created(path) => Self::Deleted(path),
            Self::Deleted(path) => Self::Created(path),
            Self::Renamed(from, to) => Self::Renamed(to, from),
        }
    }

    /// As Hadoop lists them: a directory, what it gained, what it lost, then the next, level by level.
    pub fn order(&self) -> (usize, Vec<Vec<i8>>, u8, Vec<i8>) {
        let (Self::Modified(path)
        | Self::Created(path)
        | Self::Deleted(path)
        | Self::Renamed(path, _)) = self;
        let names = path.split(|&byte| byte == b'/').filter(|name| !name.is_empty());
        let mut names: Vec<Vec<_>> =
            names.map(|name| name.iter().map(|byte| byte.cast_signed()).collect()).collect();
        let (rank, entry) = match self {
            Self::Modified(_) => (0, None),
            Self::Created(_) => (1, names.pop()),
            Self::Deleted(_) | Self::Renamed(..) => (2, names.pop()),
        };
        (names.len(), names, rank, entry.unwrap_or_default())
    }
}
