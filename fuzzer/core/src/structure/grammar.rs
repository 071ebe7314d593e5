//! A context-free grammar over bytes, and the generation of random sentences from it.

use super::rules::{Alternative, ENDLESS, Rule, Summary, Symbol};
use super::trie::Tries;
use crate::mutate::Random;
use anyhow::{Result, ensure};
use std::collections::VecDeque;

/// The index of the start rule.
pub(super) const START: u32 = 0;
/// The most steps that the shortest derivation of a rule may take. A step is the expansion of one rule.
const MAX_STEPS: u64 = 100_000;
/// The number of random alternatives that are tried before the simplest one is taken.
const ALTERNATIVES_TRIED: usize = 4;

/// A context-free grammar over bytes, in which every rule derives some finite text. Rule 0 is the start.
pub struct Grammar {
    /// The grammar's source, as the user wrote it.
    pub text: String,
    /// The symbols of all alternatives in a row, each alternative followed by [`Symbol::End`].
    pub(super) symbols: Vec<Symbol>,
    /// The rules, which symbols refer to by index.
    pub(super) rules: Vec<Rule>,
    /// The same alternatives, in the form that the parser needs.
    pub(super) tries: Tries,
}

impl Grammar {
    /// Builds a grammar from the rules' names and their alternatives, each with the index of its rule.
    /// Fails if a rule derives no text of a practical size, or no sentence fits in `max_len` bytes.
    pub(super) fn new(
        names: &[&str],
        alternatives: Vec<(u32, Vec<Symbol>)>,
        max_len: usize,
    ) -> Result<Grammar> {
        let rules = names.iter().map(|_| Rule {
            alternatives: Vec::new(),
            summary: Summary::NO_TEXT,
            simplest: 0,
            uses_rules: false,
        });
        let mut grammar = Grammar {
            text: String::new(),
            symbols: Vec::new(),
            rules: rules.collect(),
            tries: Tries::default(),
        };
        // For each alternative, its rule and its index in that rule.
        let mut owners = Vec::new();
        // For each rule, the alternatives that use it, as indices into `owners`.
        let mut users = vec![Vec::new(); names.len()];
        for (rule, symbols) in alternatives {
            for symbol in &symbols {
                if let Symbol::Rule(used) = symbol {
                    users[*used as usize].push(owners.len());
                    grammar.rules[rule as usize].uses_rules = true;
                }
            }
            let siblings = &mut grammar.rules[rule as usize].alternatives;
            owners.push((rule as usize, siblings.len()));
            let start = grammar.symbols.len() as u32;
            siblings.push(Alternative {
                start,
                end: start + symbols.len() as u32,
                summary: Summary::NO_TEXT,
            });
            grammar.symbols.extend(symbols.into_iter().chain([Symbol::End(rule)]));
        }
        // The summaries are a fixed point: when a rule's changes, those of its users are computed again.
        let mut queue: VecDeque<_> = (0..owners.len()).collect();
        let mut is_queued = vec![true; owners.len()];
        while let Some(next) = queue.pop_front() {
            is_queued[next] = false;
            let (rule_index, alternative) = owners[next];
            let summary = grammar.summarise(&grammar.rules[rule_index].alternatives[alternative]);
            let rule = &mut grammar.rules[rule_index];
            rule.alternatives[alternative].summary = summary;
            if summary.min_steps < rule.summary.min_steps {
                rule.simplest = alternative;
            }
            let merged = rule.summary.or(summary);
            if merged != rule.summary {
                rule.summary = merged;
                for &user in &users[rule_index] {
                    if !is_queued[user] {
                        is_queued[user] = true;
                        queue.push_back(user);
                    }
                }
            }
        }
        grammar.check(names, max_len)?;
        grammar.tries = Tries::new(&grammar.rules, &grammar.symbols);
        Ok(grammar)
    }

    fn check(&self, names: &[&str], max_len: usize) -> Result<()> {
        let is_endless = |rule: &usize| self.rules[*rule].summary.min_steps == ENDLESS;
        if let Some(mut rule) = (0..self.rules.len()).find(is_endless) {
            // A rule that only uses an endless rule is not the one to fix, so follow it into the cycle.
            let mut visited = vec![false; names.len()];
            while !visited[rule] {
                visited[rule] = true;
                rule = self.rules_in(&self.rules[rule].alternatives[0]).find(is_endless).unwrap_or(rule);
            }
            anyhow::bail!(
                "the rule {} is endless: give it an alternative that does not lead back to it",
                names[rule]
            );
        }
        for (name, rule) in names.iter().zip(&self.rules) {
            ensure!(
                rule.summary.min_steps <= MAX_STEPS,
                "even the smallest {name} takes over {MAX_STEPS} rules to make: give it a simpler alternative"
            );
        }
        let name = names[START as usize];
        let bytes = self.rules[START as usize].summary.min_bytes;
        ensure!(bytes <= max_len as u64, "the shortest {name} has {bytes} bytes: raise --max-len");
        Ok(())
    }

    fn symbols_of(&self, alternative: &Alternative) -> &[Symbol] {
        &self.symbols[alternative.start as usize..alternative.end as usize]
    }

    fn rules_in(&self, alternative: &Alternative) -> impl Iterator<Item = usize> {
        self.symbols_of(alternative)
            .iter()
            .filter_map(|symbol| if let Symbol::Rule(rule) = symbol { Some(*rule as usize) } else { None })
    }

    /// Computes an alternative's summary from the current summaries of the rules that it uses.
    fn summarise(&self, alternative: &Alternative) -> Summary {
        let mut summary = Summary::EMPTY_ALTERNATIVE;
        for &symbol in self.symbols_of(alternative) {
            let next = match symbol {
                Symbol::Byte(byte) => Summary::of_byte(byte),
                Symbol::Rule(rule) | Symbol::End(rule) => self.rules[rule as usize].summary,
            };
            if next.min_steps == ENDLESS {
                return Summary::NO_TEXT;
            }
            summary = summary.followed_by(next);
        }
        summary
    }

    /// Appends a random derivation of `rule` to `text`. Returns false if `text` got longer than `max_len`.
    ///
    /// The derivation expands up to `slack` more rules than the shortest one does. Before each rule but
    /// the outermost is expanded, `reuse` is called with its index, and may return text to use for it.
    pub fn generate<'a>(
        &self,
        rule: u32,
        slack: usize,
        max_len: usize,
        random: &mut Random,
        text: &mut Vec<u8>,
        mut reuse: impl FnMut(u32, &mut Random) -> Option<&'a [u8]>,
    ) -> bool {
        // The symbols still to expand, the next one last, each with its share of the slack.
        let mut stack = vec![(Symbol::Rule(rule), slack as u64)];
        let mut is_outermost = true;
        while text.len() <= max_len
            && let Some((symbol, slack)) = stack.pop()
        {
            let index = match symbol {
                Symbol::Byte(byte) => {
                    text.push(byte);
                    continue;
                }
                Symbol::Rule(index) | Symbol::End(index) => index,
            };
            if !is_outermost && let Some(reused) = reuse(index, random) {
                text.extend(reused);
                continue;
            }
            is_outermost = false;
            let rule = &self.rules[index as usize];
            let extra_steps =
                |alternative: &Alternative| alternative.summary.min_steps - rule.summary.min_steps;
            let alternative = (0..ALTERNATIVES_TRIED)
                .filter_map(|_| random.pick(&rule.alternatives))
                .find(|alternative| extra_steps(alternative) <= slack)
                .unwrap_or(&rule.alternatives[rule.simplest]);
            // The slack that is left is split at random among the rules that can use it.
            let mut left = slack - extra_steps(alternative);
            let mut sharers =
                self.rules_in(alternative).filter(|&used| self.rules[used].uses_rules).count() as u64;
            for &symbol in self.symbols_of(alternative).iter().rev() {
                let mut share = 0;
                if matches!(symbol, Symbol::Rule(used) if self.rules[used as usize].uses_rules) {
                    share = if sharers == 1 {
                        left
                    } else {
                        left.min(random.below((2 * left / sharers + 1) as usize) as u64)
                    };
                    left -= share;
                    sharers -= 1;
                }
                stack.push((symbol, share));
            }
        }
        text.len() <= max_len
    }
}
