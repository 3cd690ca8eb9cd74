//! JSDoc comments.

/// A whole comment, from `/**` to `*/`; empty where there is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct Doc<'a>(pub(crate) &'a str);

/// What a `@param` or `@returns` says.
#[derive(Default)]
pub(crate) struct Tag {
    /// What stood between the braces.
    pub(crate) type_text: Option<String>,
    pub(crate) is_optional: bool,
    pub(crate) text: String,
}

impl<'a> Doc<'a> {
    pub(crate) fn or(self, other: Self) -> Self {
        if self.0.is_empty() { other } else { self }
    }

    /// The prose, then each tag from its `@`.
    fn sections(self) -> Vec<String> {
        let body = self.0.strip_prefix("/**").and_then(|rest| rest.strip_suffix("*/")).unwrap_or_default();
        let mut sections = vec![String::new()];
        for line in body.lines().map(str::trim) {
            let line = line.strip_prefix('*').map_or(line, |rest| rest.strip_prefix(' ').unwrap_or(rest));
            for (index, word) in line.split_inclusive(' ').chain(["\n"]).enumerate() {
                // A short comment may hold its tags on the same line.
                if word.starts_with('@') && (index == 0 || matches!(word.trim_end(), "@param" | "@returns")) {
                    sections.push(String::new());
                }
                sections.last_mut().into_iter().for_each(|section| section.push_str(word));
            }
        }
        sections
    }

    pub(crate) fn prose(self) -> String {
        self.sections().first().map(|prose| prose.trim().to_owned()).unwrap_or_default()
    }

    fn tags(self, names: &[&str]) -> impl Iterator<Item = Tag> {
        self.sections().into_iter().filter_map(|section| {
            let (_, rest) =
                section.split_once(char::is_whitespace).filter(|(name, _)| names.contains(name))?;
            let (type_text, text) = split_type(rest.trim());
            Some(Tag {
                type_text: type_text.map(str::to_owned),
                is_optional: false,
                text: text.trim().to_owned(),
            })
        })
    }

    pub(crate) fn returns(self) -> Tag {
        self.tags(&["@returns", "@return"]).next().unwrap_or_default()
    }

    pub(crate) fn parameter(self, name: &str) -> Tag {
        let found = self.tags(&["@param", "@arg", "@argument"]).find_map(|tag| {
            let (written, text) = match tag.text.strip_prefix('[') {
                Some(rest) => rest.split_once(']')?,
                None => tag.text.split_once(char::is_whitespace).unwrap_or((&tag.text, "")),
            };
            (written.split('=').next()?.trim() == name).then(|| Tag {
                type_text: tag.type_text.as_ref().map(|text| text.trim_end_matches('=').to_owned()),
                is_optional: tag.text.starts_with('[')
                    || tag.type_text.as_ref().is_some_and(|text| text.ends_with('=')),
                text: text.trim().trim_start_matches("- ").to_owned(),
            })
        });
        found.unwrap_or_default()
    }

    /// The comment on lines of its own, at an indentation.
    pub(crate) fn indented(self, indent: &str) -> String {
        let line = |line: &str| format!("{indent}{}{line}\n", if line.starts_with('*') { " " } else { "" });
        self.0.lines().map(str::trim).map(line).collect()
    }
}

fn split_type(text: &str) -> (Option<&str>, &str) {
    let mut depth = 0_usize;
    let closes = |letter| {
        depth = match letter {
            '{' => depth + 1,
            '}' => depth.saturating_sub(1),
            _ => depth,
        };
        depth == 0
    };
    match text.split_once(closes).and_then(|(braced, rest)| Some((braced.strip_prefix('{')?, rest))) {
        Some((inner, rest)) => (Some(inner.trim()), rest),
        None => (None, text),
    }
}
