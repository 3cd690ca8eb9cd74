//! A cap on spending, and what models cost.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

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

/// What a model costs, in US dollars for a million tokens.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Price {
    /// For tokens sent.
    pub input: Rate,
    /// For tokens received.
    pub output: Rate,
    /// For tokens read from the provider's cache. The default is `input`.
    pub cache_read: Option<Rate>,
    /// For tokens written to it. The default is `input`.
    pub cache_write: Option<Rate>,
}

/// An amount of dollars that is not negative.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
#[schemars(inline, extend("minimum" = 0))]
pub struct Rate(f64);

impl Rate {
    /// The dollars for this many tokens.
    pub fn of(self, tokens: u64) -> f64 {
        self.0 * tokens as f64 / 1e6
    }
}

impl TryFrom<f64> for Rate {
    type Error = &'static str;

    fn try_from(usd: f64) -> Result<Self, Self::Error> {
        (usd.is_finite() && usd >= 0.0)
            .then_some(Self(usd))
            .ok_or("a price is a number of dollars, 0 or more")
    }
}
