//! What a call must pass: the tool rules, the schema, then the approver.

use bailiwick_policy::{Block, Decision, Document, Layer, Request, Verdict};
use serde_json::Value;

use crate::builder::Settings;
use crate::capsule::Shared;
use crate::{CallError, CallId, Capsule, ErrorKind, Tool};

impl Capsule {
    /// A person is asked last, so never about a call that could not run.
    pub(crate) fn admit(
        &self,
        call: CallId,
        name: &str,
        input: &Value,
        tool: Option<&Tool>,
    ) -> Result<(), CallError> {
        let Settings { principal, escalation, .. } = &self.shared.settings;
        let verdict = principal.is_none().then(|| self.policy().tool(name));
        let verdict = verdict.filter(|verdict| !verdict.is_allowed());
        if let Some(denial) = verdict.as_ref().filter(|verdict| verdict.decision() == Decision::Deny) {
            self.settle(call, name, input, denial)?;
        }
        let tool = tool.ok_or_else(|| self.unknown(name))?;
        tool.check(input).map_err(|error| self.error(error.kind(), error.to_string()))?;
        match (verdict, escalation) {
            (Some(verdict), _) => self.settle(call, name, input, &verdict)?,
            (None, Some((layer, test))) if test(name, input) => {
                let tools = Some(Block { escalate: ["*"].into_iter().collect(), ..Block::default() });
                let asking =
                    self.policy().narrow(Layer::new(layer, Document { tools, ..Document::default() }));
                let asking = asking.map_err(|error| self.error(ErrorKind::Refused, error.to_string()))?;
                self.settle(call, name, input, &asking.tool(name))?;
            }
            _ => {}
        }
        Ok(())
    }

    pub(crate) fn unknown(&self, name: &str) -> CallError {
        self.error(ErrorKind::UnknownTool, format!("there is no tool named `{name}`"))
    }

    fn settle(
        &self,
        call: CallId,
        name: &str,
        input: &Value,
        verdict: &Verdict<'_>,
    ) -> Result<(), CallError> {
        let Shared { settings, reporter, .. } = &*self.shared;
        let detail = || reporter.redactor.text(input.to_string());
        settings.approvals.settle_with(&Request::Tool(name.to_owned()), verdict, detail).map_err(|refusal| {
            let refusal = reporter.redactor.refusal(refusal);
            reporter.refused(Some(call), &refusal);
            CallError::refused(ErrorKind::Refused, refusal, None)
        })
    }
}
