//! Rules and paths, from a made-up tree or from a real one.

use std::collections::BTreeSet;

use fastrand::Rng;

const WORDS: &str = "src lib test docs api core util web app build internal pkg cmd config assets models views auth \
    billing search store vendor scripts tools proto client server worker common components migrations fixtures";
const EXTENSIONS: [&str; 12] =
    ["rs", "ts", "tsx", "js", "json", "md", "py", "go", "yaml", "toml", "css", "sql"];

pub(crate) struct Workload {
    pub(crate) allow: Vec<String>,
    pub(crate) deny: Vec<String>,
    pub(crate) paths: Vec<String>,
}

/// 50,000 files, two to seven levels deep.
pub(crate) fn made_up_tree() -> Vec<String> {
    let (mut rng, words) = (Rng::with_seed(1), WORDS.split_whitespace().collect::<Vec<_>>());
    let word = |rng: &mut Rng, variants: usize| {
        format!("{}{}", words[rng.usize(..words.len())], rng.usize(..variants))
    };
    let file = |rng: &mut Rng| {
        let folders: Vec<_> = (0..rng.usize(1..7)).map(|_| word(rng, 8)).collect();
        format!(
            "{}/{}_{}.{}",
            folders.join("/"),
            word(rng, 30),
            word(rng, 3),
            EXTENSIONS[rng.usize(..EXTENSIONS.len())]
        )
    };
    (0..50_000).map(|_| file(&mut rng)).collect()
}

/// The files under `BENCH_TREE`, or `/usr`, that have an extension and whose paths need no escaping.
pub(crate) fn real_tree() -> Vec<String> {
    let top = std::env::var("BENCH_TREE").unwrap_or("/usr".to_owned());
    let files = walkdir::WalkDir::new(&top)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .filter(|entry| entry.file_type().is_file());
    let paths = files.filter_map(|entry| Some(entry.path().strip_prefix(&top).ok()?.to_str()?.to_owned()));
    let is_plain = |path: &String| {
        path.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte))
            && path
                .rsplit_once('/')
                .is_some_and(|(_, name)| name.rfind('.').is_some_and(|dot| dot > 0 && dot + 1 < name.len()))
    };
    paths.filter(is_plain).collect()
}

impl Workload {
    /// Rules cut from the tree's own paths, a quarter of them denies. Regular ones are `folder/**`, a file, or
    /// `**/name`; with `irregular`, a tenth are like `folder/**/name*.ext`.
    pub(crate) fn new(tree: &[String], count: usize, irregular: bool, seed: u64) -> Self {
        assert!(tree.len() >= count, "the tree has too few files for {count} rules");
        let mut rng = Rng::with_seed(count as u64 + seed);
        let (mut rules, mut named) = (BTreeSet::new(), Vec::new());
        while rules.len() < count {
            let path = &tree[rng.usize(..tree.len())];
            let names: Vec<_> = path.split('/').collect();
            let (name, folders) = names.split_last().unwrap();
            let folder = folders[..rng.usize(folders.len().min(2)..=folders.len())].join("/");
            let extension = name.rsplit('.').next().unwrap();
            let rule = match rules.len() % 10 {
                9 if irregular => {
                    format!("{folder}/**/{}*.{extension}", &name[..(name.len() - extension.len() - 1).min(6)])
                }
                0..=4 => format!("{folder}/**"),
                5 if rules.len() == 5 => format!("**/*.{extension}"),
                5 | 6 => format!("**/{name}"),
                _ => path.clone(),
            };
            // A small tree runs out of folders.
            if rules.insert(rule) || rules.insert(path.clone()) {
                named.push(path);
            }
        }
        let (deny, allow) = rules.into_iter().partition(|_| rng.usize(..4) == 0);
        // Half of the requests are near some rule.
        let path = |at| {
            if at % 2 == 0 { named[rng.usize(..named.len())] } else { &tree[rng.usize(..tree.len())] }.clone()
        };
        Self { allow, deny, paths: (0..2000).map(path).collect() }
    }
}
