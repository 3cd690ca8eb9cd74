//! How many of each thing the inputs hold.

/// A thing that an input holds many of.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Count {
    name: &'static str,
    usual: usize,
}

macro_rules! counts {
    ($($name:ident = $usual:literal,)*) => {
        $(pub(crate) const $name: Count = Count { name: stringify!($name), usual: $usual };)*
        const ALL: &[Count] = &[$($name),*];
    };
}

counts! {
    WORKSPACES = 5,
    AGENTS = 10,
    TOOLS = 20,
    SKILLS = 20,
    KNOWLEDGE = 200,
    MANIFESTS = 10,
    FLOWS = 10,
    SECRETS = 20,
    DATA = 100,
    REVISIONS = 2,
    RUNS = 1000,
    STEPS = 5,
    CASES = 5,
    FILES = 1000,
    EDITS = 20,
    RULES = 100,
    REQUESTS = 1000,
    SCRIPTS = 20,
    MESSAGES = 200,
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Size {
    /// Of the usual counts.
    tenths: usize,
    /// The one count that differs from the usual, to find what a time grows with.
    only: Option<Count>,
}

impl Size {
    pub(crate) const SMALL: Self = Self { tenths: 1, only: None };
    pub(crate) const USUAL: Self = Self { tenths: 10, only: None };

    pub(crate) fn large(times: usize, only: Option<&str>) -> Self {
        let named = |name: &str| {
            let count = ALL.iter().find(|count| count.name.eq_ignore_ascii_case(name));
            *count.ok_or_else(|| format!("--grow takes one of {ALL:?}")).unwrap()
        };
        Self { tenths: times * 10, only: only.map(named) }
    }

    pub(crate) fn of(self, count: Count) -> usize {
        let tenths = if self.only.is_none_or(|only| only == count) { self.tenths } else { 10 };
        (count.usual * tenths).div_ceil(10)
    }
}
