//! On a terminal: the command's own, and the question about an escalation.

use crate::fixture::Place;

const EXEC: &str = "bailiwick exec --policy ../policy.yaml --";
const QUESTION: &str = "Allow it?";

fn place() -> Place {
    Place::new().with("../policy.yaml", "{fs: {read: ./**}, proc: {allow: true, escalate: expr *}}")
}

#[test]
fn the_command_has_a_terminal_that_follows_the_real_one() {
    let script = r#"tty; stty size </dev/tty; read word; echo "got $word"; trap "stty size" WINCH; trap "exit 4" INT; echo ready; while :; do sleep 0.05; done"#;
    let place = place();
    let mut terminal = place.on_terminal(&format!("before=$(stty -g); {EXEC} sh -c '{script}' || echo status $?; [ $before = $(stty -g) ]; echo restored"));
    terminal.expect("/dev/console\r\n40 100");
    terminal.type_in("word\n");
    terminal.expect("got word\r\nready");
    let size = rustix::termios::Winsize { ws_row: 20, ws_col: 70, ws_xpixel: 0, ws_ypixel: 0 };
    rustix::termios::tcsetwinsize(&terminal.master, size).unwrap();
    terminal.expect("20 70");
    terminal.type_in("\x03");
    terminal.expect("status 4\r\nrestored");
}

#[test]
fn an_escalation_is_put_to_the_person() {
    let place = place();
    // With the command on a terminal of its own, and with its output piped.
    for pipe in ["", "| cat"] {
        let script = "expr 10 + 1; expr 20 + 2; expr 30 + 3; expr 30 + 3; echo done";
        let mut terminal = place.on_terminal(&format!("{EXEC} sh -c '{script}' {pipe}"));
        assert!(terminal.expect(QUESTION).contains("`expr *` in proc.escalate"));
        terminal.type_in("y\n");
        assert!(terminal.expect("20 + 2").contains("expr"));
        terminal.expect(QUESTION);
        terminal.type_in("\n");
        terminal.expect("the approver said no");
        terminal.expect(QUESTION);
        terminal.type_in("a\n");
        assert_eq!(terminal.expect("done").matches("33").count(), 2);
    }
    place.sh(&format!("{EXEC} expr 1")).ends(126, "there is no approver");
}

#[test]
fn a_question_about_the_command_itself_can_be_interrupted() {
    let place = place();
    let mut terminal = place.on_terminal(&format!("trap : INT; {EXEC} expr 1 || echo status $?"));
    terminal.expect(QUESTION);
    terminal.type_in("\x03");
    terminal.expect("status 130");
}

#[test]
fn a_question_is_withdrawn_when_the_command_ends() {
    let place = place();
    let mut terminal = place.on_terminal(&format!("{EXEC} timeout -s KILL 1 expr 1 || echo status $?"));
    terminal.expect(QUESTION);
    assert!(!terminal.expect("status 137").contains("did not answer in time"));
}

#[test]
fn the_command_cannot_type_into_a_terminal() {
    let place = place().with("type.py", "import fcntl, termios\nfcntl.ioctl(0, termios.TIOCSTI, b'x')");
    // Many kernels forbid it themselves, with another error.
    let unconfined = place.on_terminal("python3 type.py || :; echo end").expect("end");
    assert!(!unconfined.contains("Operation not permitted"), "{unconfined}");
    for pipe in ["", "| cat"] {
        place.on_terminal(&format!("{EXEC} python3 type.py {pipe}")).expect("Operation not permitted");
    }
}
