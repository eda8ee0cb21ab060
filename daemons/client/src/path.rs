//! Hadoop's paths. They look like URIs, but nothing in them is escaped: `%`, `?` and `#` are text.

/// A path taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Uri<'a> {
    pub scheme: Option<&'a str>,
    pub authority: Option<&'a str>,
    pub path: &'a str,
}

impl<'a> Uri<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (scheme, rest) = match text.split_once(':') {
            Some((scheme, rest)) if !scheme.contains('/') && rest.starts_with('/') => {
                (Some(scheme), rest)
            }
            _ => (None, text),
        };
        match rest.strip_prefix("//").filter(|rest| !rest.is_empty() || scheme.is_some()) {
            Some(rest) => {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                Self { scheme, authority: Some(authority).filter(|a| !a.is_empty()), path }
            }
            None => Self { scheme, authority: None, path: rest },
        }
    }
}

/// Makes `path` absolute, and drops `.`, `..` and repeated or trailing slashes.
pub fn resolve(base: &str, path: &str) -> String {
    let base = if path.starts_with('/') { "" } else { base };
    let mut whole = String::with_capacity(base.len() + path.len() + 2);
    for part in base.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => whole.truncate(whole.rfind('/').unwrap_or(0)),
            part => whole.extend(["/", part]),
        }
    }
    if whole.is_empty() { "/".into() } else { whole }
}

pub fn join(directory: &str, name: &str) -> String {
    match name {
        "" => directory.to_owned(),
        _ => format!("{}/{name}", directory.strip_suffix('/').unwrap_or(directory)),
    }
}

/// The last part of a path.
pub fn name(path: &str) -> &str {
    Uri::parse(path).path.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
}

/// The directory that holds an absolute path, which may start with `hdfs://NAME`. The root has none.
pub fn parent(path: &str) -> Option<&str> {
    let inner = Uri::parse(path).path;
    let slash = inner.trim_end_matches('/').rfind('/')?;
    Some(&path[..path.len() - inner.len() + slash.max(1)])
}

/// What follows `ancestor` in `path`, without a leading slash, if `path` is at or below it.
pub fn below<'a>(path: &'a str, ancestor: &str) -> Option<&'a str> {
    match path.strip_prefix(ancestor.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_come_apart() {
        let parts = |text| {
            let uri = Uri::parse(text);
            (uri.scheme, uri.authority, uri.path)
        };
        assert_eq!(parts("hdfs://n:1/a%20?b"), (Some("hdfs"), Some("n:1"), "/a%20?b"));
        assert_eq!(parts("file:///a"), (Some("file"), None, "/a"));
        assert_eq!(parts("a/b:/c"), (None, None, "a/b:/c"));
        assert_eq!(resolve("/user/a", "../b//./c/"), "/user/b/c");
        assert_eq!(
            [parent("/a"), parent("hdfs://n/a/b"), parent("/")],
            [Some("/"), Some("hdfs://n/a"), None]
        );
        assert_eq!(
            [below("/a/b", "/a"), below("/ab", "/a"), below("/a", "/")],
            [Some("b"), None, Some("a")]
        );
    }
}
