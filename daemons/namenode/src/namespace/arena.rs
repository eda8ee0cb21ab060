//! Storage with 32-bit handles, and ids that need no index.
//!
//! An id is a slot's number, and above it how often the slot has been freed. So no id is used twice,
//! and one that is not in use is provably either deleted or from the future. The count's top bits
//! are an era, which moves on when ids were given out that the arena no longer knows of.

use std::{
    collections::BTreeMap,
    fmt,
    hash::{Hash, Hasher},
    marker::PhantomData,
    num::NonZeroU32,
    ops::{Index, IndexMut},
};

use super::sparse::Sparse;

const CHUNK: usize = 1 << 14;
const ERA_SHIFT: u32 = 24;
/// A slot freed this often in one era is left empty.
const RETIRED: u32 = (1 << ERA_SHIFT) - 1;
/// Keeps ids positive for Java.
pub(super) const LAST_ERA: u32 = i32::MAX as u32 >> ERA_SHIFT;

/// A vector that grows without moving what it holds, so that growing stalls nobody.
pub(crate) struct Column<T>(Vec<Vec<T>>);

impl<T> Default for Column<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Column<T> {
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| (self.0.len() - 1) * CHUNK + last.len())
    }

    pub fn push(&mut self, value: T) {
        match self.0.last_mut() {
            Some(last) if last.len() < CHUNK => last.push(value),
            // The first chunk starts small, since most columns never fill it.
            last => {
                let mut chunk = Vec::with_capacity(if last.is_some() { CHUNK } else { 1 });
                chunk.push(value);
                self.0.push(chunk);
            }
        }
    }

    pub fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index / CHUNK)?.get(index % CHUNK)
    }

    /// Grows with default values as far as `index`.
    pub fn entry(&mut self, index: usize) -> &mut T
    where
        T: Default,
    {
        while self.len() <= index {
            self.push(T::default());
        }
        &mut self.0[index / CHUNK][index % CHUNK]
    }
}

/// A slot of an [`Arena`]. It means nothing once the value is removed.
pub(crate) struct Handle<T>(NonZeroU32, PhantomData<fn() -> T>);

/// A value's name for all time.
pub(crate) struct Id<T>(pub u64, PhantomData<fn() -> T>);

impl<T> Handle<T> {
    pub const FIRST: Self = Self(NonZeroU32::MIN, PhantomData);

    pub fn from_number(number: u32) -> Option<Self> {
        NonZeroU32::new(number).map(|number| Self(number, PhantomData))
    }

    /// Counted from 1.
    pub fn number(self) -> u32 {
        self.0.get()
    }

    /// Counted from 0, for a [`Column`] beside the arena.
    pub fn index(self) -> usize {
        self.number() as usize - 1
    }
}

impl<T> Id<T> {
    /// Names nothing.
    pub const NONE: Self = Self(0, PhantomData);

    pub fn new(id: u64) -> Self {
        Self(id, PhantomData)
    }

    pub fn era(self) -> u32 {
        (self.0 >> (32 + ERA_SHIFT)) as u32
    }

    fn parts(self) -> Option<(Handle<T>, u32)> {
        Some((Handle::from_number(self.0 as u32)?, (self.0 >> 32) as u32))
    }
}

/// Deriving these would ask them of `T` too.
macro_rules! value_traits {
    ($($name:ident),*) => {$(
        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self { *self }
        }
        impl<T> Copy for $name<T> {}
        impl<T> PartialEq for $name<T> {
            fn eq(&self, other: &Self) -> bool { self.0 == other.0 }
        }
        impl<T> Eq for $name<T> {}
        impl<T> PartialOrd for $name<T> {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> { Some(self.cmp(other)) }
        }
        impl<T> Ord for $name<T> {
            fn cmp(&self, other: &Self) -> std::cmp::Ordering { self.0.cmp(&other.0) }
        }
        impl<T> Hash for $name<T> {
            fn hash<H: Hasher>(&self, state: &mut H) { self.0.hash(state) }
        }
        impl<T> fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result { fmt::Debug::fmt(&self.0, f) }
        }
    )*};
}
value_traits!(Handle, Id);

pub(crate) struct Arena<T> {
    values: Column<Option<T>>,
    reuses: Sparse<u32>,
    /// Free slots' numbers, as a sparse bitmap.
    free: BTreeMap<u32, u64>,
    len: usize,
    /// The count that a free slot has at least.
    era_start: u32,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        let (values, reuses, free) = Default::default();
        Self { values, reuses, free, len: 0, era_start: 0 }
    }
}

impl<T> Arena<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of the last slot.
    pub fn slots(&self) -> u32 {
        self.values.len() as u32
    }

    pub fn get(&self, handle: Handle<T>) -> Option<&T> {
        self.values.get(handle.index())?.as_ref()
    }

    /// The handle of slot `number`, if it holds a value.
    pub fn occupied(&self, number: u32) -> Option<Handle<T>> {
        Handle::from_number(number).filter(|&handle| self.get(handle).is_some())
    }

    pub fn id(&self, handle: Handle<T>) -> Id<T> {
        Id::new(u64::from(self.reuses(handle)) << 32 | u64::from(handle.number()))
    }

    pub fn find(&self, id: Id<T>) -> Option<Handle<T>> {
        let (handle, reuses) = id.parts()?;
        (self.get(handle).is_some() && self.reuses(handle) == reuses).then_some(handle)
    }

    pub fn was_removed(&self, id: Id<T>) -> bool {
        id.parts().is_some_and(|(handle, reuses)| reuses < self.reuses(handle))
    }

    pub fn set_era(&mut self, era: u32) {
        self.era_start = era << ERA_SHIFT;
    }

    /// An id that [`Self::insert_as`] will take.
    pub fn next_id(&self) -> Id<T> {
        let free =
            self.free.first_key_value().map(|(word, bits)| word * 64 + bits.trailing_zeros());
        self.id(Handle::from_number(free.unwrap_or(self.slots() + 1))
            .expect("slots are counted from 1"))
    }

    pub fn insert(&mut self, value: T) -> Handle<T> {
        self.insert_as(self.next_id(), value).expect("the next id is free")
    }

    /// Fails unless `id` is the next of a free slot, or of the slot after the last.
    pub fn insert_as(&mut self, id: Id<T>, value: T) -> Option<Handle<T>> {
        let (handle, reuses) = id.parts()?;
        if reuses != self.reuses(handle) {
            return None;
        }
        if handle.number() == self.slots() + 1 {
            return self.push_slot(reuses, Some(value));
        }
        let (word, bit) = (handle.number() / 64, 1 << (handle.number() % 64));
        let bits = self.free.get_mut(&word).filter(|bits| **bits & bit != 0)?;
        *bits &= !bit;
        if *bits == 0 {
            self.free.remove(&word);
        }
        *self.values.entry(handle.index()) = Some(value);
        self.reuses.set(handle.index(), reuses);
        self.len += 1;
        Some(handle)
    }

    pub fn remove(&mut self, handle: Handle<T>) -> T {
        let value = self.values.entry(handle.index()).take().expect("a handle names a value");
        self.len -= 1;
        self.reuses.set(handle.index(), self.reuses.get(handle.index()) + 1);
        self.mark_free(handle);
        value
    }

    /// Adds a slot at the end, as a checkpoint lists it. Returns its handle if it holds a value.
    pub fn push_slot(&mut self, reuses: u32, value: Option<T>) -> Option<Handle<T>> {
        let is_free = value.is_none();
        self.reuses.set(self.values.len(), reuses.min(i32::MAX as u32));
        self.values.push(value);
        let handle = Handle::from_number(self.slots())?;
        if is_free {
            self.mark_free(handle);
            return None;
        }
        self.len += 1;
        Some(handle)
    }

    /// Every slot in order: its handle, how often it was freed, and its value.
    pub fn iter_slots(&self) -> impl Iterator<Item = (Handle<T>, u32, Option<&T>)> {
        (1..=self.slots())
            .filter_map(Handle::from_number)
            .map(|handle| (handle, self.reuses(handle), self.get(handle)))
    }

    pub fn iter(&self) -> impl Iterator<Item = (Handle<T>, &T)> {
        self.iter_slots().filter_map(|(handle, _, value)| Some((handle, value?)))
    }

    fn reuses(&self, handle: Handle<T>) -> u32 {
        let stored = self.reuses.get(handle.index());
        if stored < self.era_start && self.get(handle).is_none() { self.era_start } else { stored }
    }

    fn mark_free(&mut self, handle: Handle<T>) {
        if self.reuses(handle) & RETIRED != RETIRED {
            *self.free.entry(handle.number() / 64).or_default() |= 1 << (handle.number() % 64);
        }
    }
}

impl<T> Index<Handle<T>> for Arena<T> {
    type Output = T;

    fn index(&self, handle: Handle<T>) -> &T {
        self.get(handle).expect("a handle names a value")
    }
}

impl<T> IndexMut<Handle<T>> for Arena<T> {
    fn index_mut(&mut self, handle: Handle<T>) -> &mut T {
        self.values.entry(handle.index()).as_mut().expect("a handle names a value")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_is_reused_and_an_id_never_is() {
        let mut arena = Arena::default();
        let (first, second) = (arena.insert("first"), arena.insert("second"));
        let old = arena.id(first);
        arena.remove(first);
        let new = arena.next_id();
        assert_eq!(
            (arena.find(old), arena.was_removed(old), arena.was_removed(new)),
            (None, true, false)
        );
        assert_eq!(arena.insert_as(old, "again"), None);
        assert_eq!(arena.insert_as(arena.id(second), "taken"), None);
        assert_eq!(arena.insert_as(Id::new(9), "gap"), None);
        assert_eq!(arena.insert_as(new, "third"), Some(first));
        assert_eq!((arena.find(old), arena.find(new), arena.len()), (None, Some(first), 2));
    }

    #[test]
    fn a_new_era_keeps_the_ids_in_use_and_repeats_none_of_the_last() {
        let mut arena = Arena::default();
        let [kept, freed, later] = ["kept", "freed", "later"].map(|value| arena.insert(value));
        let kept = arena.id(kept);
        arena.remove(freed);
        arena.set_era(1);
        arena.remove(later);
        assert!(arena.find(kept).is_some());
        for slot in 2..=4 {
            let handle = arena.insert("new");
            assert_eq!(arena.id(handle).0, 1 << (32 + ERA_SHIFT) | slot);
        }
    }
}
