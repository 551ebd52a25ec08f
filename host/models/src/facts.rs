//! What is known of a model: from the user's config, or else from the table in `facts.txt`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use acpkit_core::message::Usage;
use serde::Deserialize;

use crate::RefusedMedia;

/// Prices are US dollars for a million tokens.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Facts {
    /// How many tokens a request may hold.
    pub window: Option<u64>,
    pub max_output: Option<u64>,
    pub input_price: Option<f64>,
    pub output_price: Option<f64>,
    pub cache_read_price: Option<f64>,
    pub cache_write_price: Option<f64>,
    /// Whether it takes a thinking level.
    pub thinks: Option<bool>,
    /// It takes that level as a number of tokens.
    #[serde(skip)]
    pub(crate) thinking_budget: bool,
    /// Its signatures cover the prompt and tools that it thought under.
    #[serde(skip)]
    pub(crate) binds_thinking: bool,
    #[serde(skip)]
    pub(crate) fixed_temperature: bool,
    /// Learned from a refusal.
    #[serde(skip)]
    pub(crate) refuses_summaries: Arc<AtomicBool>,
    /// Learned likewise.
    #[serde(skip)]
    pub refused_media: Arc<RefusedMedia>,
}

impl Facts {
    /// What the user configured, and for the rest, what the table says of `name` or of it less a date.
    pub(crate) fn of(name: &str, configured: Option<&Facts>) -> Facts {
        let is_date = |suffix: &str| suffix.len() >= 9 && suffix.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'-'));
        let known = include_str!("facts.txt").lines().find_map(|line| {
            let (listed, figures) = line.split_once(' ')?;
            name.strip_prefix(listed).filter(|suffix| suffix.is_empty() || is_date(suffix))?;
            Facts::parse(figures)
        });
        // A Claude that the table lacks is newer than all that it has.
        let is_new_claude = name.starts_with("claude-") && !name.starts_with("claude-3");
        let known = known.unwrap_or(Facts {
            binds_thinking: is_new_claude,
            fixed_temperature: is_new_claude,
            ..Facts::default()
        });
        let Some(configured) = configured else { return known };
        Facts {
            window: configured.window.or(known.window),
            max_output: configured.max_output.or(known.max_output),
            input_price: configured.input_price.or(known.input_price),
            output_price: configured.output_price.or(known.output_price),
            cache_read_price: configured.cache_read_price.or(known.cache_read_price),
            cache_write_price: configured.cache_write_price.or(known.cache_write_price),
            thinks: configured.thinks.or(known.thinks),
            ..known
        }
    }

    fn parse(figures: &str) -> Option<Facts> {
        let words: Vec<_> = figures.split_whitespace().collect();
        let [window, max_output, input, output, cache_read, cache_write, traits @ ..] = &words[..] else { return None };
        Some(Facts {
            window: Some(window.parse().ok()?),
            max_output: Some(max_output.parse().ok()?),
            input_price: Some(input.parse().ok()?),
            output_price: Some(output.parse().ok()?),
            cache_read_price: Some(cache_read.parse().ok()?),
            cache_write_price: Some(cache_write.parse().ok()?),
            thinks: Some(traits.contains(&"thinks")),
            thinking_budget: traits.contains(&"budget"),
            binds_thinking: traits.contains(&"binds"),
            fixed_temperature: traits.contains(&"fixed-temperature"),
            refuses_summaries: Arc::default(),
            refused_media: Arc::default(),
        })
    }

    /// What the provider said that a call cost, or else what our prices make it.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        usage.cost.or_else(|| {
            let input = self.input_price?;
            let uncached = usage.input.saturating_sub(usage.cache_read.saturating_add(usage.cache_write));
            let priced = [
                (uncached, input),
                (usage.cache_read, self.cache_read_price.unwrap_or(input)),
                (usage.cache_write, self.cache_write_price.unwrap_or(input)),
                (usage.output, self.output_price?),
            ];
            Some(priced.iter().map(|(tokens, price)| *tokens as f64 * price).sum::<f64>() / 1e6)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_of_the_table_is_found() {
        for line in include_str!("facts.txt").lines().filter(|line| !line.starts_with('#')) {
            assert!(Facts::of(line.split(' ').next().unwrap(), None).window.is_some(), "{line}");
        }
    }

    #[test]
    fn a_dated_name_is_known_and_a_longer_one_is_not() {
        assert_eq!(Facts::of("claude-haiku-4-5-20251001", None).window, Some(200_000));
        assert_eq!(Facts::of("gpt-5-custom", None).window, None);
    }
}
