//! What a verdict needs to know of a shell line.

use std::borrow::Cow;

use smallvec::SmallVec;

#[derive(Debug, Default)]
pub(super) struct Script<'a> {
    /// Each complete line. The shell runs these even if a later one does not parse.
    pub(super) lines: Vec<Node<'a>>,
    /// The bodies of the heredocs that expand.
    pub(super) documents: Vec<String>,
    /// Why the text after `lines` could not be read.
    pub(super) fault: Option<&'static str>,
}

#[derive(Debug)]
pub(super) enum Node<'a> {
    Simple(Simple<'a>),
    Sequence(Vec<Node<'a>>),
    /// Commands joined by `&&` and `||`. The first link is `And`.
    Chain(Vec<(Link, Node<'a>)>),
    Pipeline(Vec<Node<'a>>),
    Not(Box<Node<'a>>),
    Subshell(Box<Node<'a>>),
    /// Each condition with its branch, then the `else`.
    If(Vec<(Node<'a>, Node<'a>)>, Option<Box<Node<'a>>>),
    /// A loop's condition and body.
    Loop(Box<Node<'a>>),
    /// The arms of a `case`: any of them may run.
    Arms(Vec<Node<'a>>),
    Function(String, Box<Node<'a>>),
    /// A compound command, after what its head and its redirects do.
    Compound(Simple<'a>, Box<Node<'a>>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Link {
    And,
    Or,
}

#[derive(Debug, Default)]
pub(super) struct Simple<'a> {
    pub(super) words: Vec<Word<'a>>,
    pub(super) redirects: Vec<(Redirect, Word<'a>)>,
    /// What expanding its words, assignments and redirects does.
    pub(super) effects: Vec<Effect<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Redirect {
    Read,
    Write,
    /// `>&` or `<&`: a descriptor, or else a file to write.
    Duplicate,
}

#[derive(Debug)]
pub(super) enum Effect<'a> {
    /// `$(...)` or `<(...)`.
    Run(Node<'a>),
    /// What backticks hold.
    RunText(String),
    /// Expands one of [`Script::documents`].
    Document(usize),
    Assign(Cow<'a, str>, Value<'a>),
    /// Text is evaluated as arithmetic, where `a[$(command)]` runs the command.
    Evaluate(Origin<'a>),
    /// Something that cannot be proved, and why.
    Doubt(&'static str),
}

#[derive(Debug)]
pub(super) enum Value<'a> {
    Scalar(Word<'a>),
    /// Each of these words in turn, as in a `for`.
    Each(Vec<Word<'a>>),
    Array(Vec<Word<'a>>),
}

pub(super) type Word<'a> = SmallVec<[Piece<'a>; 1]>;

#[derive(Debug, Clone)]
pub(super) enum Piece<'a> {
    /// Unquoted text, in which globs, braces and `~` are special.
    Bare(&'a str),
    Quoted(Cow<'a, str>),
    /// Text that is known only at run time. One that `splits` may become several words, or none.
    Expansion {
        origin: Origin<'a>,
        splits: bool,
    },
}

/// Where an expansion's text comes from.
#[derive(Debug, Clone)]
pub(super) enum Origin<'a> {
    Number,
    Variable(Cow<'a, str>),
    Anything,
}

/// Stands for the keys of the line's associative arrays, as if they were a variable.
pub(super) const ARRAY_KEYS: &str = "!keys";

/// The word's text, if nothing in it is expanded at run time.
pub(super) fn literal<'w>(word: &'w [Piece<'_>]) -> Option<Cow<'w, str>> {
    let text = |piece: &'w Piece<'_>| match piece {
        Piece::Bare(text) => Some(*text),
        Piece::Quoted(text) => Some(&**text),
        Piece::Expansion { .. } => None,
    };
    match word {
        [piece] => text(piece).map(Cow::Borrowed),
        _ => word.iter().map(text).collect::<Option<String>>().map(Cow::Owned),
    }
}

/// The word's text, if none of it is quoted or expanded.
pub(super) fn bare<'w>(word: &'w [Piece<'_>]) -> Option<Cow<'w, str>> {
    word.iter().all(|piece| matches!(piece, Piece::Bare(_))).then(|| literal(word)).flatten()
}

/// What a process substitution is taken to expand to.
pub(super) const PIPE: &str = "/dev/stdout";
