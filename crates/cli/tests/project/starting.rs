//! Ways to start work: with piped or typed input, in a conversation, and from elsewhere in a repository.

use crate::fixture::{Project, RUNTIMES};

const READ_ALL: &str = "import { readFileSync } from 'node:fs'; export default `<${readFileSync(0)}>`";

#[test]
fn a_script_reads_what_is_piped_to_it_and_one_that_it_starts_does_not() {
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{ identity: 'bo' }")
            .with("src/scripts/all.mts", READ_ALL)
            .with("src/scripts/deaf.cjs", "console.log('done')")
            .with(
                "src/scripts/outer.ts",
                "console.log((await axon.scripts.request('all')).value)
                 for await (const chunk of process.stdin) process.stdout.write(chunk)",
            );
        assert_eq!(project.sh("printf é | bailiwick run all").ok(), "<é>\n");
        assert_eq!(project.sh("seq 100000 | bailiwick run outer | sed -n '1p;$p'").ok(), "<>\n100000\n");
        assert_eq!(project.sh("echo left | { bailiwick run deaf; cat; }").ok(), "done\nleft\n");
        assert_eq!(project.sh("printf 'a task' | bailiwick run bo -").ok(), "heard: a task\n");
        let closed = "{ seq 1000000 | bailiwick run outer; echo status $? >&2; } 2>log | head -1; cat log";
        assert_eq!(project.sh(closed).ok(), "<>\nstatus 0\n");
        project.sh("echo Hello | bailiwick run bo").ends(2, "an agent needs a task");
    }
}

#[test]
fn a_script_reads_typed_lines_but_not_the_answer_to_a_question() {
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{ policy: { tools: { escalate: 'gate.*' } } }")
            .with("src/tools/gate.ts", "export const unlock = (): string => 'unlocked'")
            .with(
                "src/scripts/ask.ts",
                "let typed = ''
                 process.stdin.on('data', chunk => typed += chunk).on('end', () => console.log(JSON.stringify(typed)))
                 console.log(await unlock(), process.stdin.isTTY)",
            );
        let mut terminal = project.on_terminal("bailiwick run ask; echo status $?");
        terminal.expect("Allow it?");
        terminal.type_in("y\r");
        terminal.expect("unlocked true");
        terminal.type_in("one\rtwo\r\x04");
        terminal.expect(r#""one\ntwo\n""#);
        terminal.expect("status 0");
    }
}

#[test]
fn an_agent_with_no_task_converses_on_one_thread() {
    let project = Project::new("bun", "{ identity: 'bo' }")
        .with("src/boot.md", "Be brief.")
        .with("src/scripts/greet.ts", "console.log(`Hello, ${args.name ?? 'you'}!`)");
    let mut terminal = project.on_terminal("trap : INT; bailiwick run bo --thread t; echo status $?");
    let mut say = |line: &str, reply: &str| {
        terminal.expect("> ");
        terminal.type_in(line);
        terminal.expect(reply);
    };
    say("first\r", "heard: first");
    say("!greet --name 'Ada L'\r", "Hello, Ada L!");
    say("!gret\r", "did you mean `greet`?");
    project.write("src/boot.md", "Be kind.");
    say("stall\r", "wait");
    terminal.type_in("\x03");
    terminal.expect("cancelled");
    terminal.type_in("!\r");
    terminal.expect("greet");
    terminal.type_in("\r");
    terminal.expect("Hello, you!");
    terminal.expect("> ");
    terminal.type_in("\x04");
    terminal.expect("status 0");

    project.sh("bailiwick run bo last --thread t").ok();
    assert_eq!(project.sh("git init -q; git status --porcelain runs").ok(), "");
    let requests = project.model.requests();
    assert_eq!(
        requests.iter().map(|request| request.system()).collect::<Vec<_>>(),
        ["Be brief.", "Be kind.", "Be kind."]
    );
    assert!(requests[1..].iter().all(|request| request.raw.contains("heard: first")));
}

#[test]
fn an_agent_is_found_from_anywhere_in_its_repository() {
    let config = "export default defineAgent({ workspace: true })";
    let project = Project::bare("bun")
        .with(".agents/scripts/scout.ts", "console.log(process.cwd().split('/').pop())")
        .with("agents/fern/axon.config.ts", config)
        .with("app/src/main.ts", "");
    let run = |words: &str| project.sh(&format!("cd app/src; bailiwick run {words}"));
    run("workspace:scout").ends(1, "with -C");
    project.sh("git init -q").ok();
    assert_eq!(run("workspace:scout").ends(0, "using the agent in").stdout, "fern\n");

    project.sh("mkdir -p copy/bot; touch copy/.git copy/bot/axon.config.ts").ok();
    project.write("policy.yaml", "tools: { deny: '*' }");
    project.write(".agents/tools/a.ts", "export const b = (): number => 1");
    assert_eq!(project.sh("bailiwick -C agents/fern tools").ok(), "");
    let wide = "export default defineAgent({ policy: { fs: { write: '../../**' }, proc: { allow: true } } })";
    project.write("agents/fern/axon.config.ts", wide);
    project.write(
        "agents/fern/src/scripts/move.ts",
        "import { renameSync } from 'node:fs'; renameSync(`../../${args.name}`, '../../moved')",
    );
    project.sh("bailiwick -C agents/fern run move --name app; mv moved app").ok();
    project.sh("! bailiwick -C agents/fern run move --name .agents; test -d .agents").ok();
    project.write("agents/fern/axon.config.ts", config);
    project.sh("rm policy.yaml; bailiwick -C agents/fern tools | grep workspace.a.b").ok();

    project.write("agents/fern/axon.config.ts", "export default defineAgent({ identity: 'Bracken' })");
    project.write("agents/fern/src/scripts/deploy.ts", "");
    run("deploy").ends(1, "choose an agent with -C");
    assert_eq!([run("fern Hello").ok(), run("bracken Hello").ok()], ["heard: Hello\n"; 2]);

    // One that the first could have written is never taken in its place.
    project.write("agents/fern/data/bracken/axon.config.ts", config);
    run("bracken Hello").ends(1, "agents/fern or -C");
}

#[test]
fn check_says_what_git_needs_and_that_is_enough() {
    let project = Project::bare("bun").with("README.md", "").with(
        "bot/src/scripts/git.ts",
        "import { execSync } from 'node:child_process'
         execSync('git diff --exit-code && git commit -qm second')",
    );
    let grant = |fs: &str| {
        let config =
            format!("export default defineAgent({{ policy: {{ fs: {fs}, proc: {{ allow: 'git *' }} }} }})");
        project.write("bot/axon.config.ts", &config);
    };
    project
        .sh("git init -q; git config user.name A; git config user.email a@example.com; git add README.md")
        .ok();
    grant("{ read: './src/**' }");
    let advice = r#"add "../**" to `fs.read`, and for git to commit, "../.git/**" to"#;
    project.sh("bailiwick -C bot check").ends(0, advice);
    project.sh("bailiwick -C bot run git").ends(1, advice);
    grant("{ read: '../**', write: '../.git/**' }");
    assert!(!project.sh("bailiwick -C bot check 2>&1").ok().contains("git-unreadable"));
    project.sh("bailiwick -C bot run git").ok();
    assert_eq!(project.sh("git log --format=%s").ok(), "second\n");
}

#[test]
fn ctrl_c_at_a_question_refuses_it_and_the_conversation_goes_on() {
    let project = Project::new("bun", "{ identity: 'bo', policy: { tools: { escalate: 'gate.*' } } }")
        .with("src/tools/gate.ts", "export const unlock = (): void => {}");
    let mut terminal = project.on_terminal("trap : INT; bailiwick run bo");
    terminal.type_in("call gate.unlock {}\r");
    terminal.expect("Allow it?");
    terminal.type_in("\x03");
    // Left open, the question would end in silence.
    terminal.expect("the approver said no");
    terminal.expect("> ");
    terminal.type_in("yes\r");
    terminal.expect("heard: yes");
}

#[test]
fn no_file_is_passed_over_in_silence() {
    let project = Project::new("bun", "{}")
        .with("src/tools/crm/index.ts", "export const find = (): void => {}")
        .with(
            "modules/m/module.config.mts",
            "export default defineModule({ setup() { console.log('set up') } })",
        )
        .with("src/scripts/twice.ts", "")
        .with("src/scripts/twice.cjs", "");
    project.sh("bailiwick run twice").ends(1, "is defined by both");
    project.serve().logs("set up");
    project.sh("rm src/scripts/twice.cjs; bailiwick check").ends(0, r#"`export * from "./crm/index"`"#);
    project.write("src/tools/crm.ts", r#"export * from "./crm/index""#);
    assert_eq!(project.sh("bailiwick tools 2>&1").ok(), "crm.find\n");
    project
        .sh("mv axon.config.ts axon.config.js; bailiwick run twice")
        .ends(1, "rename it to axon.config.ts");
}

#[test]
fn what_is_typed_ahead_is_left_for_the_shell_unless_the_script_reads() {
    let project = Project::new("bun", "{}")
        .with(
            "src/scripts/deaf.ts",
            "process.stdin.isTTY; await axon.request('a'); await new Promise(done => setTimeout(done, 100))",
        )
        .with("src/scripts/all.ts", READ_ALL)
        .with("src/scripts/text.ts", "export default `<${await Bun.stdin.text()}>`");
    let mut terminal = project.on_terminal(
        "bailiwick run deaf; read next; echo got $next; bailiwick run all | cat; bailiwick run text",
    );
    terminal.type_in("ahead\r");
    terminal.expect("got ahead");
    for word in ["blocking", "polling"] {
        terminal.type_in(&format!("{word}\x04\x04"));
        terminal.expect(&format!("<{word}>"));
    }
}

#[test]
fn the_model_is_not_asked_while_a_stored_secret_could_not_be_redacted() {
    let project = Project::new("bun", "{ identity: 'Bo' }");
    project.sh("echo value | bailiwick secret set TOKEN; bailiwick run bo Hello").ok();
    project.write("secrets.json", r#"{"version": 2}"#);
    project.sh("bailiwick run bo Hello").ends(1, "cannot be kept out of output").ends(1, "it has format 2");
    assert_eq!(project.model.requests().len(), 1);
}
