//! What the line's variables may hold, and whether that matters.
//!
//! Some variables change what runs. And bash runs a command that is hidden in text, such as `a[$(command)]`,
//! wherever it takes that text for arithmetic or for a variable's name. The inherited environment is trusted.

use foldhash::{HashMap, HashSet};

use super::Judge;
use crate::commands::{Argument, Command};
use crate::shell::Dialect;
use crate::verdict::Subject;

pub(super) const EVALUATES_TEXT: &str =
    "it evaluates text that is known only at run time, which can run commands";
const CHANGES_WHAT_RUNS: &str = "it sets a variable that changes what runs";

/// Stands for literal text that is not a number, as if it were a variable.
pub(super) const SOME_TEXT: &str = "!text";

/// Whether setting the variable can make a granted program load or start something else.
fn steers_programs(name: &str) -> bool {
    const PREFIXES: [&str; 7] =
        ["LD_", "DYLD_", "BASH_", "GIT_CONFIG", "CARGO_TARGET_", "CARGO_BUILD_RUST", "CARGO_ALIAS_"];
    const NAMES: &str = "PATH CDPATH HOME SHELL ZDOTDIR SHELLOPTS BASHOPTS POSIXLY_CORRECT PS0 PS1 PS2 PS4 \
        PROMPT_COMMAND GLOBIGNORE EXECIGNORE TEXTDOMAIN TEXTDOMAINDIR HISTFILE XDG_CONFIG_HOME GCONV_PATH GLIBC_TUNABLES \
        GIT_SSH GIT_SSH_COMMAND GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND GIT_TEMPLATE_DIR GIT_ALLOW_PROTOCOL \
        NODE_OPTIONS NODE_PATH BUN_OPTIONS PYTHONPATH PYTHONHOME PYTHONSTARTUP PYTHONINSPECT PYTHONBREAKPOINT \
        PYTHONUSERBASE PYTHONWARNINGS PERL5OPT PERL5LIB PERLLIB PERL5DB RUBYOPT RUBYLIB JAVA_TOOL_OPTIONS _JAVA_OPTIONS \
        JDK_JAVA_OPTIONS CLASSPATH RUSTC RUSTDOC RUSTC_WRAPPER RUSTC_WORKSPACE_WRAPPER CARGO_HOME RUSTUP_HOME GOFLAGS \
        CC CXX MAKEFILES MAKEFLAGS LESSOPEN LESSCLOSE TAR_OPTIONS RSYNC_RSH RIPGREP_CONFIG_PATH";
    static SET: std::sync::LazyLock<HashSet<&str>> =
        std::sync::LazyLock::new(|| NAMES.split_ascii_whitespace().collect());
    // This one only says where build output goes.
    let has_prefix = name != "CARGO_TARGET_DIR" && PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    SET.contains(name) || has_prefix || steers_npm(name)
}

/// npm reads its settings from the environment in any case, and with either separator.
fn steers_npm(name: &str) -> bool {
    const SETTINGS: [&str; 7] =
        ["script_shell", "shell", "node_options", "git", "call", "userconfig", "globalconfig"];
    name.split_at_checked(11).is_some_and(|(start, setting)| {
        start.eq_ignore_ascii_case("npm_config_")
            && SETTINGS.contains(&&*setting.replace('-', "_").to_ascii_lowercase())
    })
}

/// Whether the variable names a helper program, which people switch off with `GIT_PAGER=cat` or `EDITOR=true`.
fn names_helper(name: &str) -> bool {
    ["PAGER", "EDITOR", "ASKPASS"].iter().any(|end| name.ends_with(end))
        || matches!(name, "VISUAL" | "BROWSER")
}

/// What text may be, from the safest up.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    #[default]
    Number,
    /// With no subscript and no glob. As arithmetic it could still name another variable.
    Inert,
    Anything,
}

impl Content {
    pub(super) fn of(text: &str) -> Self {
        if text.contains(['[', '*', '?']) {
            Self::Anything
        } else if text.bytes().all(|byte| byte.is_ascii_digit() || b"+- ".contains(&byte)) {
            Self::Number
        } else {
            Self::Inert
        }
    }

    /// What the shell itself puts in a variable.
    fn preset(name: &str) -> Self {
        match name {
            "_" | "REPLY" | "MAPFILE" | "OPTARG" | "PWD" | "OLDPWD" | "DIRSTACK" | "FUNCNAME" => {
                Self::Anything
            }
            SOME_TEXT | "USER" | "LOGNAME" | "HOSTNAME" | "HOSTTYPE" | "OSTYPE" | "MACHTYPE" | "TERM"
            | "LANG" => Self::Inert,
            _ if name.starts_with("BASH_") && name != "BASH_SUBSHELL" => Self::Anything,
            _ => Self::Number,
        }
    }
}

#[derive(Debug, Default)]
struct Variable {
    /// The least safe literal text that it is ever given.
    content: Content,
    /// The variables whose text it is given.
    sources: Vec<String>,
    is_array: bool,
    /// Whether `declare` gives it text that would be read as a list of words, were it an array.
    is_declared_from_text: bool,
}

#[derive(Debug, Default)]
pub(super) struct Variables {
    assigned: HashMap<String, Variable>,
    /// Variables that may hold nothing less safe than this.
    required: Vec<(String, Content)>,
    fault: Option<&'static str>,
}

impl Variables {
    fn entry(&mut self, name: &str) -> &mut Variable {
        self.assigned.entry(name.to_owned()).or_default()
    }

    pub(super) fn declare_array(&mut self, name: &str) {
        self.entry(name).is_array = true;
    }

    pub(super) fn declare_from_text(&mut self, name: &str) {
        self.entry(name).is_declared_from_text = true;
    }

    pub(super) fn hold(&mut self, name: &str, value: &Argument<'_>) {
        let (content, sources) = describe(value);
        let variable = self.entry(name);
        variable.content = variable.content.max(content);
        variable.sources.extend_from_slice(sources);
    }

    /// Notes that the variable is named in arithmetic, which may also assign to it.
    pub(super) fn evaluate(&mut self, name: &str) {
        if steers_programs(name) || names_helper(name) {
            self.fault = Some(CHANGES_WHAT_RUNS);
        }
        self.required.push((name.to_owned(), Content::Number));
    }

    /// Notes that a builtin could take `word` for a variable's name.
    pub(super) fn require_inert(&mut self, word: &Argument<'_>) {
        let (content, sources) = describe(word);
        if content == Content::Anything {
            self.fault = Some(EVALUATES_TEXT);
        }
        self.required.extend(sources.iter().map(|name| (name.clone(), Content::Inert)));
    }

    pub(super) fn doubt(&self) -> Option<&'static str> {
        let is_array = |name: &str, variable: &Variable| {
            variable.is_array || matches!(name, "PIPESTATUS" | "DIRSTACK" | "GROUPS" | "FUNCNAME" | "MAPFILE")
        };
        let rereads = self
            .assigned
            .iter()
            .any(|(name, variable)| variable.is_declared_from_text && is_array(name, variable));
        let mut required: Vec<_> = self.required.iter().map(|(name, most)| (name.as_str(), *most)).collect();
        let mut seen = HashSet::default();
        while let Some((name, most)) = required.pop() {
            let variable = self.assigned.get(name);
            if Content::preset(name).max(variable.map_or(Content::Number, |variable| variable.content)) > most
            {
                return Some(EVALUATES_TEXT);
            }
            if seen.insert((name, most as u8)) {
                required.extend(
                    variable
                        .iter()
                        .flat_map(|variable| &variable.sources)
                        .map(|source| (source.as_str(), most)),
                );
            }
        }
        self.fault.or(rereads.then_some(EVALUATES_TEXT))
    }
}

/// What a word's literal text is, and the variables that the rest comes from.
fn describe<'w>(word: &'w Argument<'_>) -> (Content, &'w [String]) {
    match word.unknown.as_deref() {
        None => (Content::of(&word.text), &[]),
        Some(unknown) => match &unknown.variables {
            Some(variables) => (Content::of(&word.text).max(Content::of(&unknown.suffix)), variables),
            None => (Content::Anything, &[]),
        },
    }
}

impl Judge<'_> {
    pub(super) fn assign(&mut self, name: &str, value: &Argument<'_>) {
        let is_switched_off = matches!(value.exact(), Some("" | "cat" | "true" | "false" | ":"));
        if names_helper(name) && !is_switched_off {
            self.doubt_variable(name);
        }
        self.change(name);
        self.variables.hold(name, value);
        // These are integers from the start, so what they are given is evaluated.
        if matches!(
            name,
            "RANDOM" | "SRANDOM" | "OPTIND" | "HISTCMD" | "SECONDS" | "LINENO" | "MAILCHECK" | "BASHPID"
        ) {
            self.variables.evaluate(name);
        }
        if self.policy.compiled().any(|layer| layer.commands.restricts_assignments) {
            let assignment = format!("{name}={}", value.text);
            self.record(Command::named(&assignment).judge(self.policy, false));
        }
    }

    /// Notes that a variable is set, or unset: with no `PATH`, bash looks for programs in the current folder.
    pub(super) fn change(&mut self, name: &str) {
        if steers_programs(name)
            || (self.dialect == Dialect::Other && matches!(name, "path" | "cdpath" | "fpath"))
        {
            self.doubt_variable(name);
        }
    }

    fn doubt_variable(&mut self, name: &str) {
        self.doubt_command(Subject::Variable(name.to_owned()), "it changes what runs");
    }
}
