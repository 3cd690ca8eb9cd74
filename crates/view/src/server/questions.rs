//! Refusals, and requests that wait for an approver.
//!
//! The kernel locks a folder while a request to change it is unanswered, which would stall every lookup there for
//! as long as a person takes. So such a request is failed with `ESTALE`, on which the kernel unlocks the folder and
//! starts the call over. On its way back it asks for the folder's attributes with no lock held, and that request
//! is the one that waits.

use std::path::Path;
use std::time::{Duration, Instant};

use bailiwick_policy::Access;
use rustix::io::Errno;

use super::{Outcome, Server, Unanswered, Wait};
use crate::gate::{Escalations, Gate, Judged};
use crate::nodes::NodeId;
use crate::wire::Call;

/// The most questions that are open at once. Each costs the host a thread.
const MAX_OPEN: usize = 256;
/// How long an answer is kept for a caller that is on its way back.
const KEPT: Duration = Duration::from_secs(5);

/// It belongs to a thread and not to a request, so a call that is started over is not asked about twice.
struct Question {
    id: u64,
    thread: u32,
    escalations: Escalations,
    /// The folder at whose attributes the thread waits.
    folder: Option<NodeId>,
    answer: Option<(bool, Instant)>,
}

#[derive(Default)]
pub(super) struct Questions {
    questions: Vec<Question>,
    last: u64,
}

impl Questions {
    pub(super) fn record(&mut self, id: u64, approved: bool) {
        if let Some(question) = self.questions.iter_mut().find(|question| question.id == id) {
            question.answer = Some((approved, Instant::now()));
        }
    }

    /// The threads that are to wait when they ask for this folder's attributes.
    pub(super) fn waiting_at(&self, folder: NodeId) -> impl Iterator<Item = u32> {
        let open = self.questions.iter().filter(|question| question.answer.is_none());
        open.filter(move |question| question.folder == Some(folder)).map(|question| question.thread)
    }

    /// An interrupted thread may go on to other work, which must not wait.
    pub(super) fn let_go(&mut self, thread: u32) {
        let own = self.questions.iter_mut().filter(|question| question.thread == thread);
        own.for_each(|question| question.folder = None);
    }
}

impl Server {
    /// Lets one access go ahead, or refuses it, or has it wait for an approver.
    pub(super) fn permit(&mut self, call: &Call<'_>, access: Access, path: &Path) -> Outcome<()> {
        self.permit_all(call, None, |gate, escalations| gate.judge(access, path, escalations))
    }

    /// The same for all that `judge` judges. `locked` is the folder that the kernel has locked for the request.
    pub(super) fn permit_all(
        &mut self,
        call: &Call<'_>,
        locked: Option<NodeId>,
        judge: impl FnOnce(&Gate, &mut Escalations) -> Judged,
    ) -> Outcome<()> {
        let mut escalations = Vec::new();
        self.enforce(judge(&self.gate, &mut escalations))?;
        self.approve(call, locked, escalations)
    }

    /// Tells the host of a refusal, and turns it into the caller's error.
    pub(super) fn enforce(&self, judged: Judged) -> Result<(), Errno> {
        judged.map_err(|refusal| {
            self.liaison.report(refusal);
            Errno::ACCESS
        })
    }

    /// Tells the host that an access is denied, where the caller hears of it in another way.
    pub(super) fn report(&self, access: Access, path: &Path) {
        let _ = self.enforce(self.gate.judge(access, path, &mut Vec::new()));
    }

    /// Lets the request go ahead once an approver has agreed to each of `escalations`.
    pub(super) fn approve(
        &mut self,
        call: &Call<'_>,
        locked: Option<NodeId>,
        escalations: Escalations,
    ) -> Outcome<()> {
        if escalations.is_empty() {
            return Ok(());
        }
        let thread = call.thread;
        let Questions { questions, last } = &mut self.questions;
        questions.retain(|question| question.answer.is_none_or(|(_, given)| given.elapsed() < KEPT));
        let same = |question: &Question| question.thread == thread && question.escalations == escalations;
        if let Some(index) = questions.iter().position(same) {
            let answer = questions.get(index).and_then(|question| question.answer);
            let (approved, _) = answer.ok_or(Unanswered::Waits(Wait::Approver))?;
            questions.remove(index);
            return if approved { Ok(()) } else { Err(Errno::ACCESS.into()) };
        }
        *last += 1;
        if questions.len() >= MAX_OPEN || !self.liaison.ask(*last, escalations.clone()) {
            return Err(Errno::AGAIN.into());
        }
        let folder = locked.filter(|&folder| thread != 0 && self.device.expire_attributes(folder).is_ok());
        questions.push(Question { id: *last, thread, escalations, folder, answer: None });
        Err(if folder.is_some() { Errno::STALE.into() } else { Unanswered::Waits(Wait::Approver) })
    }
}
