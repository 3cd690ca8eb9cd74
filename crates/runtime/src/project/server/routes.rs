//! From files to routes, and from a request to its route.

use std::collections::BTreeMap;
use std::fmt;

use camino::{Utf8Path, Utf8PathBuf};

use crate::project::Error;

const METHODS: [&str; 7] = ["DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT"];

/// In the order in which they are tried.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Segment {
    Literal(String),
    /// `[id]`
    One,
    /// `[...path]`
    Rest,
}

#[derive(PartialEq)]
pub(super) struct Route {
    pub(super) file: Utf8PathBuf,
    /// `None` for all.
    method: Option<String>,
    segments: Vec<Segment>,
    /// Of the segments that are not literal.
    names: Vec<String>,
    is_a_modules: bool,
}

/// Each by its segments, then whether it takes any method, then its method: the most exact first.
#[derive(Default, PartialEq)]
pub(super) struct Routes(BTreeMap<(Vec<Segment>, bool, Option<String>), Route>);

pub(super) enum Found<'a> {
    Route(&'a Route, BTreeMap<&'a str, String>),
    /// The path has routes, for these methods only.
    OtherMethods(Vec<&'a str>),
    Nothing,
}

impl Routes {
    /// Adds a file beneath `top`, which is served at `prefix`. The project's own must come before its modules'.
    pub(super) fn add(
        &mut self,
        file: Utf8PathBuf,
        top: &Utf8Path,
        prefix: &str,
        module: Option<&str>,
    ) -> Result<(), Error> {
        let path = file.strip_prefix(top).unwrap_or(&file).with_extension("");
        let (path, method) = match path.as_str().rsplit_once('.') {
            Some((path, method)) if METHODS.contains(&&*method.to_uppercase()) => {
                (path, Some(method.to_uppercase()))
            }
            _ => (path.as_str(), None),
        };
        let mut words: Vec<_> =
            path.split('/').filter(|word| !(word.starts_with('(') && word.ends_with(')'))).collect();
        words.pop_if(|word| *word == "index");
        let namespace = module.filter(|module| words.first() != Some(module));
        let words =
            Some(prefix).filter(|prefix| !prefix.is_empty()).into_iter().chain(namespace).chain(words);
        let (segments, names): (Vec<_>, Vec<_>) = words.map(segment).unzip();
        if segments.iter().rev().skip(1).any(|segment| *segment == Segment::Rest) {
            return Err(Error::in_file(&file, "`[...]` takes the rest of the path, so it must come last"));
        }
        let key = (segments.clone(), method.is_none(), method.clone());
        let route = Route {
            file,
            method,
            segments,
            names: names.into_iter().flatten().collect(),
            is_a_modules: module.is_some(),
        };
        match self.0.get(&key) {
            Some(own) if route.is_a_modules && !own.is_a_modules => {}
            Some(other) => {
                return Err(Error::in_file(&route.file, format!("{} serves {other} too", other.file)));
            }
            None => drop(self.0.insert(key, route)),
        }
        Ok(())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Route> {
        self.0.values()
    }

    /// `path` is its decoded segments.
    pub(super) fn find(&self, method: &str, path: &[String]) -> Found<'_> {
        let mut others = Vec::new();
        for (route, params) in self.iter().filter_map(|route| Some((route, route.params(path)?))) {
            let stands_in = |own| {
                own == "GET"
                    && method == "HEAD"
                    && !self.0.contains_key(&(route.segments.clone(), false, Some(method.into())))
            };
            match route.method.as_deref() {
                Some(own) if own != method && !stands_in(own) => others.push(own),
                _ => return Found::Route(route, params),
            }
        }
        if others.is_empty() { Found::Nothing } else { Found::OtherMethods(others) }
    }
}

fn segment(word: &str) -> (Segment, Option<String>) {
    let Some(name) = word.strip_prefix('[').and_then(|word| word.strip_suffix(']')) else {
        return (Segment::Literal(word.to_owned()), None);
    };
    match name.strip_prefix("...") {
        Some(name) => (Segment::Rest, Some(if name.is_empty() { "_" } else { name }.to_owned())),
        None => (Segment::One, Some(name.to_owned())),
    }
}

impl Route {
    fn params(&self, path: &[String]) -> Option<BTreeMap<&str, String>> {
        let (mut words, mut values) = (path.iter(), Vec::new());
        for segment in &self.segments {
            match segment {
                Segment::Literal(literal) => words.next().filter(|word| *word == literal).map(drop)?,
                Segment::One => values.push(words.next()?.clone()),
                Segment::Rest => values.push(words.by_ref().cloned().collect::<Vec<_>>().join("/")),
            }
        }
        words.next().is_none().then(|| self.names.iter().map(String::as_str).zip(values).collect())
    }
}

impl fmt::Display for Route {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = self.names.iter().cloned();
        let words = self.segments.iter().map(|segment| match segment {
            Segment::Literal(literal) => literal.clone(),
            Segment::One => format!(":{}", names.next().unwrap_or_default()),
            Segment::Rest => format!("**:{}", names.next().unwrap_or_default()),
        });
        write!(
            formatter,
            "{} /{}",
            self.method.as_deref().unwrap_or("ANY"),
            words.collect::<Vec<_>>().join("/")
        )
    }
}
