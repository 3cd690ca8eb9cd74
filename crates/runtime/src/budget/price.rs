//! What one model call cost.

use bailiwick_manifest::{Price, Provider};

use crate::engine::Usage;
use crate::runs::Cost;

/// The cost that the provider reported, or else by the prices among `providers`. Where several price the model the
/// dearest counts, so a nearer file cannot write an account's cap away.
pub(crate) fn cost_of<'a>(usage: &Usage, model: &str, providers: impl Iterator<Item = &'a Provider>) -> Cost {
    let has_tokens = usage.input_tokens > 0 || usage.output_tokens > 0;
    let prices = providers.filter_map(|provider| provider.prices.get(model)).filter(|_| has_tokens);
    let reported = usage.cost.filter(|usd| usd.is_finite() && *usd >= 0.0);
    let usd = reported.or_else(|| prices.map(|price| by_tokens(usage, price)).reduce(f64::max));
    Cost {
        usd: usd.unwrap_or_default(),
        calls: 1,
        unpriced: usd.is_none().into(),
        input_tokens: usage.input_tokens,
        output_tokens: usage.output_tokens,
    }
}

fn by_tokens(usage: &Usage, price: &Price) -> f64 {
    let fresh =
        usage.input_tokens.saturating_sub(usage.cache_read_tokens).saturating_sub(usage.cache_write_tokens);
    price.input.of(fresh)
        + price.cache_read.unwrap_or(price.input).of(usage.cache_read_tokens)
        + price.cache_write.unwrap_or(price.input).of(usage.cache_write_tokens)
        + price.output.of(usage.output_tokens)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_reported_cost_comes_before_the_dearest_price() {
        let providers =
            [json!({ "input": 0, "output": 0 }), json!({ "input": 2, "output": 10, "cache_read": 0.5 })].map(
                |price| serde_json::from_value::<Provider>(json!({ "prices": { "m": price } })).unwrap(),
            );
        let cost = |usage: Usage, model| {
            Some(cost_of(&usage, model, providers.iter()))
                .filter(|cost| cost.unpriced == 0)
                .map(|cost| cost.usd)
        };
        let usage = Usage {
            input_tokens: 4_000_000,
            cache_read_tokens: 2_000_000,
            cache_write_tokens: 1_000_000,
            output_tokens: 500_000,
            cost: None,
        };
        assert_eq!(cost(usage, "m"), Some(2.0 + 1.0 + 2.0 + 5.0));
        assert_eq!(cost(Usage { cost: Some(0.25), ..usage }, "m"), Some(0.25));
        assert_eq!(cost(Usage { cost: Some(-1.0), ..usage }, "m"), Some(10.0));
        assert_eq!((cost(usage, "other"), cost(Usage::default(), "m")), (None, None));
    }
}
