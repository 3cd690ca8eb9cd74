//! Times every command of the release build at three sizes of input. See docs/performance.md.

#![expect(clippy::unwrap_used, reason = "a benchmark stops at its first fault")]
#![expect(clippy::print_stdout, reason = "the table is the benchmark's result")]

mod case;
mod inputs;
mod site;
mod size;
mod table;

use bench_harness::{Race, readable, wanted};
use scripted_model::Server;

use crate::case::Case;
use crate::site::Site;
use crate::size::Size;
use crate::table::{Part, TABLE};

fn main() {
    let model = Server::unchecked(inputs::model::reply);
    let untimed = untimed(&Site::new(Size::USUAL, &model), "");
    assert!(untimed.is_empty(), "--help lists commands that the table lacks: {untimed:?}");

    let times = option("--times=").map_or(10, |times| times.parse().unwrap());
    let sizes = [Size::SMALL, Size::USUAL, Size::large(times, option("--grow=").as_deref())];
    println!("| Input | Command | Small | Usual | {times} times | Growth |\n|---|---|--:|--:|--:|--:|");
    for part in TABLE {
        let is_wanted = |case: &&Case| wanted(&format!("{}: {}", part.name, case.line));
        let cases: Vec<_> = part.cases.iter().filter(is_wanted).collect();
        if !cases.is_empty() {
            let sites = sizes.map(|size| Site::new(size, &model));
            sites.iter().for_each(part.generate);
            cases.into_iter().for_each(|case| print_row(part, case, &sites));
        }
    }
}

fn print_row(part: &Part, case: &Case, sites: &[Site]) {
    let race = Race::new(case.line).rounds(case.samples);
    let medians = sites.iter().fold(race, |race, site| race.self_timed("", || case.time(site))).medians();
    if let [small, usual, large] = *medians {
        let times = [small, usual, large].map(readable).join(" | ");
        println!("| {} | {} | {times} | {:.1}x |", part.name, case.title(), large / usual);
    }
}

/// The commands that `--help` lists beneath `parent`, at any depth, and that no case runs.
fn untimed(site: &Site, parent: &str) -> Vec<String> {
    let help = site.shell(&format!("bailiwick {parent} --help"));
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names: Vec<_> = listed.map_while(|line| line.split_whitespace().next()).collect();
    assert!(!parent.is_empty() || !names.is_empty(), "--help lists no commands: {help}");

    let mut missing = Vec::new();
    for name in names.into_iter().filter(|name| *name != "help") {
        let command = format!("{parent}{name} ");
        let mut cases = TABLE.iter().flat_map(|part| part.cases);
        if !cases.any(|case| format!("{} ", case.line).starts_with(&command)) {
            missing.push(command.trim_end().to_owned());
        }
        missing.extend(untimed(site, &command));
    }
    missing
}

/// What follows `prefix` in the argument that starts with it.
fn option(prefix: &str) -> Option<String> {
    std::env::args().find_map(|word| word.strip_prefix(prefix).map(str::to_owned))
}
