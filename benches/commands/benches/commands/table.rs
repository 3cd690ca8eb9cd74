//! What is timed. The cases of a part share its input, and each can also run alone.

use crate::case::{Case, case};
use crate::inputs::model::ANSWER;
use crate::inputs::{account, history, project, repository};
use crate::site::Site;
use crate::size::{AGENTS, CASES, REQUESTS, RUNS, SECRETS, STEPS, TOOLS, WORKSPACES};

pub(crate) struct Part {
    pub(crate) name: &'static str,
    pub(crate) generate: fn(&Site),
    pub(crate) cases: &'static [Case],
}

pub(crate) const TABLE: &[Part] = &[
    Part { name: "Account", generate: account::generate, cases: ACCOUNT },
    Part { name: "Runs", generate: history::runs, cases: RUN },
    Part { name: "Deploys", generate: history::revisions, cases: DEPLOY },
    Part { name: "Images", generate: repository::with_manifest, cases: IMAGE },
    Part { name: "Policy", generate: repository::with_policy, cases: POLICY },
    Part { name: "Project", generate: project::generate, cases: PROJECT },
];

const ACCOUNT: &[Case] = &[
    case("completions bash", "complete -F"),
    case("doctor", "namespaces"),
    case("schema manifest", "\"apiVersion\""),
    case("init ../new", "created").after("rm -r ../new"),
    case("check", " 0 errors"),
    case("check ../..", " 0 errors").note("the account"),
    case("check agents/clerk/agent.md", " 0 errors"),
    case("list", "agent-").for_each(AGENTS),
    case("resolve clerk", "agents/clerk/agent.md"),
    case("resolve job-0", "manifests/job-0.yaml"),
    case("uses tool/rates", "branch-").for_each(WORKSPACES),
    case("secret set NEW", "stored NEW").stdin("secret").after("bailiwick secret remove NEW"),
    case("secret list", "KEY_").for_each(SECRETS),
    case("secret remove OLD", "removed OLD").before("echo stale-value | bailiwick secret set OLD"),
    case("exec --agent clerk -- cat workspace/state/stock.md", "12 rye"),
    case("tools --agent clerk", "count"),
    case("call --agent clerk count {}", "twelve").note("a shell script"),
];

// The first line of a run's progress is `run ID`.
const PARK: &str = "bailiwick run gated Rye 2>&1 | awk 'NR == 1 { print $2 }'";
const PARK_AND_CANCEL: &str = "run=$(bailiwick run gated Rye 2>&1 | awk 'NR == 1 { print $2 }')
    bailiwick runs cancel $run >&2; echo $run";
const ADD_OLD_RUN: &str = r#"cd runs; cp -r 20250101-000000-00000000 20200101-000000-00000000
    sed -Ei 's/"[0-9]{4}-/"2020-/' 20200101-000000-00000000/run.json"#;

const RUN: &[Case] = &[
    case("run clerk Count", ANSWER).note("an agent"),
    case("run weekly Count", "clerk: completed").for_each(STEPS).slow().note("a flow"),
    case("runs", "completed"),
    case("runs --all", "completed").for_each(RUNS),
    case("runs --status failed", "no runs"),
    case("runs --status awaiting-approval", "gated").before(PARK),
    case("runs RUN", "clerk: completed").for_each(STEPS).before("cat ../../../weekly-run"),
    case("approve RUN", ANSWER).before(PARK),
    case("runs cancel RUN", "cancelled").before(PARK),
    case("runs resume RUN", "waits for approval").before(PARK_AND_CANCEL),
    case("runs prune --older-than 30d", "deleted 1 run").before(ADD_OLD_RUN).note("of one old run"),
    case("eval stock", "pass  stock").for_each(CASES).slow(),
    case("serve --port 0", "202 Accepted")
        .request("POST /hooks/order?access_token=opens-the-hook")
        .note("to a webhook's answer"),
];

const EDIT: &str = "echo Revised. >> AGENTS.md";
const EDIT_AND_DEPLOY: &str = "echo Revised. >> AGENTS.md; bailiwick deploy --to ../../../live";
const PREVIEW: &str = "bailiwick deploy --to ../../../live --branch old";

const DEPLOY: &[Case] = &[
    case("deploy --to ../../../fresh", "deployed")
        .before("rm -rf ../../../fresh/workspaces ../../../fresh/.deploys")
        .note("the first"),
    case("deploy --to ../../../live", "deployed").before(EDIT).note("one file changed"),
    case("deploy --to ../../../live --dry-run", "AGENTS.md").before(EDIT),
    case("deploy --to ../../../live --history", " live "),
    case("deploy --to ../../../live --rollback", "deployed").before(EDIT_AND_DEPLOY),
    case("deploy --to ../../../live --branch old --remove", "removed").before(PREVIEW),
    case("git push live main", "deployed").before("echo Revised. >> AGENTS.md; git commit -qam Revise"),
    case("run clerk Count -C ../../../live/workspaces/desk", ANSWER),
];

const APPLY: &str = "bailiwick apply review --into image";

const IMAGE: &[Case] = &[
    case("plan review", "repos/shop"),
    case("apply review --into new", "applied").before("rm -rf new").after("test -f new/repos/shop/README.md"),
    case("apply review --into image", "unchanged").note("unchanged"),
    case("plan review --into image -i tone=strict", "inputs/inputs.json"),
    case("exec --image image -- cat repos/shop/README.md", "The shop"),
    case("harvest worked --out results", "harvested")
        .after("test -s results/repos/shop.patch; rm -r results"),
    case("prune", "removed"),
    case("prune --days 0", "removed").before("bailiwick plan review").after(APPLY),
];

const POLICY: &[Case] = &[
    case("policy decide --policy ../policy.yaml", "\"verdict\"").for_each(REQUESTS).stdin("requests"),
    case("policy explain --policy ../policy.yaml argv git status", "allow"),
    case("policy hook --policy ../policy.yaml", "git push --force*").stdin("bash-call").note("`Bash`"),
    case("policy hook --policy ../policy.yaml", "\"allow\"").stdin("grep-call").note("`Grep`"),
    case("exec --policy ../policy.yaml -- cat README.md", "The shop"),
    case("launch --policy ../policy.yaml -- head README.md", "The shop"),
];

const PROJECT: &[Case] = &[
    case("check", " 0 errors"),
    case("tools", ".total").for_each(TOOLS),
    case("prepare", "declared"),
    case("call ledger0.total [4,8]", "12"),
    case("mcp", "\"12\"").stdin("mcp-session").note("to one call's answer"),
    case("prompt letter0 -i name=Ada", "Dear Ada").note("Handlebars"),
    case("prompt card -i name=Ada", "Dear Ada").note("Vue"),
    case("run report0", "12 loaves").note("a script"),
    case("run fern Count --thread orders", ANSWER).before("cp ../thread runs/threads/orders.*"),
    case("serve --port 0", "\"total\":12").request("GET /api/shop0/rye").note("to a route's answer"),
];
