//! From the HTML that Vue renders to Markdown.
//!
//! A general converter reflows text and puts backslashes in it, which would spoil a diff or a name like `a_b`. Here
//! only elements become markup. Text is copied as it is, and is kept inside the element that holds it: a fence is
//! longer than any in the code, and a line break cannot end a heading, a cell, an item or a quotation.

use std::io;

use htmd::HtmlToMarkdown;
use htmd::node::{Node, NodeType};

const DEEPEST: usize = 128;
/// Elements that only group what they hold.
const BLOCKS: &str =
    "article aside body caption dd div dl figcaption figure footer header hgroup html li main nav p section";
const SPANS: &str = "abbr bdi cite dfn font ins label mark small span sub sup time u var wbr";
const UNSEEN: &str = "head link meta script style template";

pub(super) fn from_html(html: &str) -> io::Result<String> {
    // Without `<body>`, the parser would move or drop what comes first.
    let tree = HtmlToMarkdown::new().html_to_tree(&format!("<body>{html}"))?;
    let mut nodes = vec![(tree.root(), 0)];
    while let Some((node, depth)) = nodes.pop() {
        if depth > DEEPEST {
            return Err(io::Error::other(format!("its elements nest more than {DEEPEST} deep")));
        }
        nodes.extend(children(&node).map(|child| (child, depth + 1)));
    }
    Ok(contents(&tree.root()).joined("\n\n"))
}

/// Finished blocks, and the paragraph that is being written.
#[derive(Default)]
struct Flow {
    blocks: Vec<String>,
    paragraph: String,
}

impl Flow {
    fn add(&mut self, node: &Node<'_>) {
        let Some(tag) = node.tag_name() else { return self.text(&inner_text(node)) };
        let is_in = |tags: &str| tags.split_ascii_whitespace().any(|listed| listed == tag);
        match tag {
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self.block(heading(tag, node)),
            "ul" | "ol" | "menu" => self.block(list(node)),
            "blockquote" => self.block(prefixed(&contents(node).joined("\n\n"), "> ", "> ")),
            "pre" => self.block(fenced(node)),
            "table" => self.block(table(node)),
            "hr" => self.block("---".to_owned()),
            "dt" => self.block(format!("**{}**", one_line(node))),
            "br" => self.text("\n"),
            "strong" | "b" => self.wrap("**", node, "**"),
            "em" | "i" => self.wrap("*", node, "*"),
            "del" | "s" => self.wrap("~~", node, "~~"),
            "q" => self.wrap("\"", node, "\""),
            "code" | "kbd" | "samp" => self.text(&code_span(&inner_text(node))),
            "a" if node.attr("href").is_some() => self.text(&link(&one_line(node), &attribute(node, "href"))),
            "img" => self.text(&format!("!{}", link(&attribute(node, "alt"), &attribute(node, "src")))),
            _ if is_in(UNSEEN) => {}
            _ if tag == "a" || is_in(SPANS) => children(node).for_each(|child| self.add(&child)),
            _ if is_in(BLOCKS) => self.block(contents(node).joined("\n\n")),
            _ => self.block(verbatim(node)),
        }
    }

    /// Two spaces of a template can meet where a comment or an empty `v-if` stood.
    fn text(&mut self, text: &str) {
        let follows_space = text == " " && self.paragraph.ends_with([' ', '\n']);
        if !follows_space {
            self.paragraph.push_str(text);
        }
    }

    /// Markdown wants the spaces outside the marks.
    fn wrap(&mut self, before: &str, node: &Node<'_>, after: &str) {
        let (text, inner) = (inner_text(node), contents(node).joined("\n\n"));
        let space = |has: bool| if has { " " } else { "" };
        self.text(space(text.starts_with(' ')));
        if !inner.is_empty() {
            self.paragraph.extend([before, &inner, after]);
        }
        self.text(space(text.ends_with(' ')));
    }

    fn block(&mut self, block: String) {
        let paragraph = std::mem::take(&mut self.paragraph);
        self.blocks
            .extend([trimmed(&paragraph).to_owned(), block].into_iter().filter(|text| !text.is_empty()));
    }

    fn joined(mut self, separator: &str) -> String {
        self.block(String::new());
        self.blocks.join(separator)
    }
}

fn children<'a>(node: &Node<'a>) -> impl Iterator<Item = Node<'a>> + use<'a> {
    std::iter::successors(node.first_child(), Node::next_sibling)
}

fn contents(node: &Node<'_>) -> Flow {
    let mut flow = Flow::default();
    children(node).for_each(|child| flow.add(&child));
    flow
}

fn inner_text(node: &Node<'_>) -> String {
    match node.node_type() {
        NodeType::Text => node.text().map(|text| text.to_string()).unwrap_or_default(),
        _ if node.tag_name() == Some("br") => "\n".to_owned(),
        _ => children(node).map(|child| inner_text(&child)).collect(),
    }
}

fn attribute(node: &Node<'_>, name: &str) -> String {
    node.attr(name).map(|value| value.to_string()).unwrap_or_default()
}

/// A template leaves at most one space before a value, so any further indentation is the value's own.
fn trimmed(text: &str) -> &str {
    text.strip_prefix(' ').unwrap_or(text).trim_start_matches('\n').trim_end()
}

fn one_line(node: &Node<'_>) -> String {
    let text = contents(node).joined(" ");
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn prefixed(text: &str, first: &str, rest: &str) -> String {
    let prefixes = std::iter::once(first).chain(std::iter::repeat(rest));
    let line = |(line, prefix): (&str, &str)| {
        if line.is_empty() { prefix.trim_end().into() } else { [prefix, line].concat() }
    };
    text.split('\n').zip(prefixes).map(line).collect::<Vec<String>>().join("\n")
}

fn heading(tag: &str, node: &Node<'_>) -> String {
    let level = tag.trim_start_matches('h').parse().unwrap_or(1);
    Some(one_line(node))
        .filter(|text| !text.is_empty())
        .map(|text| format!("{} {text}", "#".repeat(level)))
        .unwrap_or_default()
}

fn list(node: &Node<'_>) -> String {
    let first: i64 = attribute(node, "start").parse::<i32>().unwrap_or(1).into();
    let item = |child: &Node<'_>| {
        let mut flow = Flow::default();
        match child.tag_name() {
            Some("li") => flow = contents(child),
            _ => flow.add(child),
        }
        let has_paragraphs = children(child).any(|inner| inner.tag_name() == Some("p"));
        Some(flow.joined(if has_paragraphs { "\n\n" } else { "\n" })).filter(|text| !text.is_empty())
    };
    let marked = children(node).filter_map(|child| item(&child)).zip(first..).map(|(text, number)| {
        let marker = if node.tag_name() == Some("ol") { format!("{number}. ") } else { "- ".to_owned() };
        prefixed(&text, &marker, &" ".repeat(marker.len()))
    });
    marked.collect::<Vec<_>>().join("\n")
}

/// More backticks than `text` has in a row.
fn ticks(text: &str, least: usize) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    "`".repeat(least.max(longest + 1))
}

fn fenced(node: &Node<'_>) -> String {
    let text = inner_text(node);
    let language_of = |element: &Node<'_>| {
        let classes = attribute(element, "class");
        let named = classes.split_whitespace().find_map(|class| class.strip_prefix("language-"));
        named.filter(|name| !name.contains('`')).map(str::to_owned)
    };
    let language = children(node)
        .find_map(|child| language_of(&child))
        .or_else(|| language_of(node))
        .unwrap_or_default();
    format!(
        "{fence}{language}\n{}\n{fence}",
        text.strip_suffix('\n').unwrap_or(&text),
        fence = ticks(&text, 3)
    )
}

fn code_span(text: &str) -> String {
    let (fence, padding) = (ticks(text, 1), if text.contains('`') { " " } else { "" });
    if text.is_empty() {
        String::new()
    } else {
        [&fence, padding, &text.replace('\n', " "), padding, &fence].concat()
    }
}

fn link(label: &str, address: &str) -> String {
    let address = address.replace(char::is_whitespace, "%20").replace('(', "%28").replace(')', "%29");
    format!("[{}]({address})", label.replace('[', "\\[").replace(']', "\\]").replace('\n', " "))
}

fn table(node: &Node<'_>) -> String {
    let cells = |row: &Node<'_>| -> Vec<_> {
        children(row)
            .filter(|cell| cell.tag_name().is_some())
            .map(|cell| one_line(&cell).replace('|', "\\|"))
            .collect()
    };
    let rows = children(node).flat_map(|part| children(&part)).filter(|row| row.tag_name() == Some("tr"));
    let mut rows: Vec<_> = rows.map(|row| cells(&row)).collect();
    let Some(width) = rows.iter().map(Vec::len).max() else { return String::new() };
    rows.insert(1, vec!["---".to_owned(); width]);
    let lines = rows.into_iter().map(|mut row| {
        row.resize(width, String::new());
        format!("| {} |", row.join(" | "))
    });
    let caption = children(node).find(|child| child.tag_name() == Some("caption"));
    caption.map(|caption| one_line(&caption) + "\n").into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}

/// Prompts often fence a section in a tag of their own, such as `<issue>`, which what it holds must not close.
fn verbatim(node: &Node<'_>) -> String {
    let [open, close] = [node.opening_tag(), node.closing_tag()].map(Option::unwrap_or_default);
    let mut inner = contents(node).joined("\n\n");
    if let Some(escaped) = close.strip_prefix("</").map(|rest| format!("<\\/{rest}")) {
        inner = inner.replace(&close, &escaped);
    }
    [open, inner, close].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::from_html;

    #[test]
    fn elements_become_markup_and_text_stays_text() {
        let cases = [
            ("<h1>A</h1><p> b <b> c </b>d </p><!--[--><hr>", "# A\n\nb **c** d\n\n---"),
            ("<p>a_b * [c] &lt;b&gt; &amp;amp; \\ #1</p>", "a_b * [c] <b> &amp; \\ #1"),
            ("<p> -one\n+two\n\n  three </p>", "-one\n+two\n\n  three"),
            ("<h2>one\n# two</h2>", "## one # two"),
            (
                "<ol start=9><!--[--><li>a\n- b</li><li>c<ul><li>d</li></ul></li></ol>",
                "9. a\n   - b\n10. c\n    - d",
            ),
            ("<blockquote>a\n\nb</blockquote>", "> a\n>\n> b"),
            ("<pre><code class=language-md>```\n x\n```\n</code></pre>", "````md\n```\n x\n```\n````"),
            ("<code>`a`</code> <a href='/a b)'>c]</a>", "`` `a` `` [c\\]](/a%20b%29)"),
            (
                "<table><tr><th>a</th></tr><tr><td>b|\nc</td><td>d</td></tr></table>",
                "| a |  |\n| --- | --- |\n| b\\| c | d |",
            ),
            ("<issue id=3>a &lt;/issue&gt;</issue>", "<issue id=\"3\">\na <\\/issue>\n</issue>"),
            ("<style>p {}</style><ul></ul><h1></h1><table></table>", ""),
        ];
        for (html, markdown) in cases {
            assert_eq!(from_html(html).unwrap(), markdown, "{html}");
        }
    }

    #[test]
    fn deep_nesting_is_refused() {
        assert!(from_html(&"<div>".repeat(100)).is_ok());
        assert!(from_html(&"<div>".repeat(1000)).unwrap_err().to_string().contains("nest"));
    }
}
