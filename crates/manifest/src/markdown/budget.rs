//! A cap on spending.

use serde::Serialize;

use crate::diagnostic::Problem;

/// A cap on what models may cost.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Budget {
    /// No cap.
    Unlimited,
    /// At most this much in each window. Zero allows nothing.
    #[serde(untagged)]
    Capped {
        /// In US dollars.
        usd: f64,
        /// How often the cap starts afresh.
        per: Window,
    },
}

/// How often a [`Budget`] starts afresh.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Window {
    /// With each run.
    Run,
    /// Each midnight.
    Day,
    /// Each week.
    Week,
    /// Each month.
    Month,
}

impl Budget {
    /// `60`, `$60`, `5/day` or `unlimited`. An amount with no window has the window `bare`.
    pub(super) fn parse(text: &str, bare: Window) -> Result<Self, Problem> {
        let invalid = || {
            let fix = "write `60`, `$60`, `5/day` (or `run`, `week`, `month`) or `unlimited`";
            Problem::invalid(format!("`{text}` is not a budget"), fix)
        };
        let plain = text.to_lowercase().replace(' ', "");
        if plain == "unlimited" {
            return Ok(Self::Unlimited);
        }
        let (amount, per) = match plain.split_once('/') {
            None => (plain.as_str(), bare),
            Some((amount, "run")) => (amount, Window::Run),
            Some((amount, "day")) => (amount, Window::Day),
            Some((amount, "week")) => (amount, Window::Week),
            Some((amount, "month")) => (amount, Window::Month),
            Some(_) => return Err(invalid()),
        };
        let usd = amount.strip_prefix('$').unwrap_or(amount).parse::<f64>().ok();
        usd.filter(|usd| usd.is_finite() && *usd >= 0.0)
            .map(|usd| Self::Capped { usd, per })
            .ok_or_else(invalid)
    }
}
