//! A context-free grammar over bytes, and the making of its sentences. Rule zero is the start.

use crate::mutate::Random;
use anyhow::{Result, ensure};
use std::collections::VecDeque;

/// The rules that the smallest sentence of one rule may use.
const MOST_STEPS: u64 = 100_000;
const ENDLESS: u64 = u64::MAX;
const TRIES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Symbol {
    Byte(u8),
    Rule(u32),
    /// Follows each alternative of this rule.
    End(u32),
}

/// What a rule or an alternative can give: at least so many steps and bytes, and these first bytes.
#[derive(Clone, Copy, PartialEq)]
pub struct Yield {
    steps: u64,
    bytes: u64,
    first: [u64; 4],
}

impl Yield {
    const NOTHING: Yield = Yield { steps: ENDLESS, bytes: ENDLESS, first: [0; 4] };

    pub fn may_be_empty(&self) -> bool {
        self.bytes == 0
    }

    pub fn may_start_with(&self, byte: u8) -> bool {
        self.first[usize::from(byte / 64)] >> (byte % 64) & 1 != 0
    }

    fn or(self, other: Yield) -> Yield {
        Yield {
            steps: self.steps.min(other.steps),
            bytes: self.bytes.min(other.bytes),
            first: std::array::from_fn(|word| self.first[word] | other.first[word]),
        }
    }
}

pub struct Rule {
    /// Where each starts among the symbols.
    pub alternatives: Vec<(u32, Yield)>,
    pub all: Yield,
    simplest: usize,
}

pub struct Grammar {
    /// As the user wrote it.
    pub text: String,
    pub(super) symbols: Vec<Symbol>,
    pub(super) rules: Vec<Rule>,
}

impl Grammar {
    pub(super) fn new(
        names: &[&str],
        alternatives: Vec<(u32, Vec<Symbol>)>,
        max_len: usize,
    ) -> Result<Grammar> {
        let rules = names.iter().map(|_| Rule { alternatives: Vec::new(), all: Yield::NOTHING, simplest: 0 });
        let mut grammar = Grammar { text: String::new(), symbols: Vec::new(), rules: rules.collect() };
        let (mut users, mut waiting) = (vec![Vec::new(); names.len()], VecDeque::new());
        for (rule, symbols) in alternatives {
            let own = &mut grammar.rules[rule as usize].alternatives;
            let place = (rule as usize, own.len(), waiting.len());
            own.push((grammar.symbols.len() as u32, Yield::NOTHING));
            for symbol in &symbols {
                if let Symbol::Rule(used) = symbol {
                    users[*used as usize].push(place);
                }
            }
            waiting.push_back(place);
            grammar.symbols.extend(symbols.into_iter().chain([Symbol::End(rule)]));
        }
        let mut is_waiting = vec![true; waiting.len()];
        while let Some((number, alternative, flag)) = waiting.pop_front() {
            is_waiting[flag] = false;
            let now = grammar.yield_of(grammar.rules[number].alternatives[alternative].0);
            let rule = &mut grammar.rules[number];
            rule.alternatives[alternative].1 = now;
            rule.simplest = if now.steps < rule.all.steps { alternative } else { rule.simplest };
            if rule.all.or(now) != rule.all {
                rule.all = rule.all.or(now);
                waiting.extend(
                    users[number].iter().filter(|user| !std::mem::replace(&mut is_waiting[user.2], true)),
                );
            }
        }
        grammar.check(names, max_len).map(|()| grammar)
    }

    fn check(&self, names: &[&str], max_len: usize) -> Result<()> {
        if let Some(mut rule) = self.rules.iter().position(|rule| rule.all.steps == ENDLESS) {
            // Those that only use an endless rule are not to blame, so follow them into the cycle.
            let mut met = vec![false; names.len()];
            while !std::mem::replace(&mut met[rule], true) {
                let mut used = self.rules_in(self.rules[rule].alternatives[0].0);
                rule = used.find(|&used| self.rules[used].all.steps == ENDLESS).unwrap_or(rule);
            }
            anyhow::bail!(
                "the rule {} is endless: give it an alternative that does not lead back to it",
                names[rule]
            );
        }
        for (name, rule) in names.iter().zip(&self.rules) {
            ensure!(
                rule.all.steps <= MOST_STEPS,
                "even the smallest {name} takes over {MOST_STEPS} rules to make: give it a simpler alternative"
            );
        }
        let bytes = self.rules[0].all.bytes;
        ensure!(bytes <= max_len as u64, "the shortest {} has {bytes} bytes: raise --max-len", names[0]);
        Ok(())
    }

    fn body(&self, start: u32) -> &[Symbol] {
        let rest = &self.symbols[start as usize..];
        &rest[..rest.iter().position(|symbol| matches!(symbol, Symbol::End(_))).unwrap_or(0)]
    }

    fn rules_in(&self, start: u32) -> impl Iterator<Item = usize> {
        self.body(start)
            .iter()
            .filter_map(|symbol| if let Symbol::Rule(rule) = symbol { Some(*rule as usize) } else { None })
    }

    fn yield_of(&self, start: u32) -> Yield {
        let mut sum = Yield { steps: 1, bytes: 0, first: [0; 4] };
        for &symbol in self.body(start) {
            let mut next = Yield { steps: 0, bytes: 1, first: [0; 4] };
            match symbol {
                Symbol::Byte(byte) => next.first[usize::from(byte / 64)] = 1 << (byte % 64),
                Symbol::Rule(rule) | Symbol::End(rule) => next = self.rules[rule as usize].all,
            }
            if next.steps == ENDLESS {
                return Yield::NOTHING;
            }
            let first = if sum.may_be_empty() { sum.or(next).first } else { sum.first };
            let add = |a: u64, b: u64| a.saturating_add(b).min(ENDLESS - 1);
            sum = Yield { steps: add(sum.steps, next.steps), bytes: add(sum.bytes, next.bytes), first };
        }
        sum
    }

    /// Uses up to `slack` more rules than it must. `reuse` may give the text of any rule but the first.
    /// Returns false if the text got longer than `max_len`.
    pub fn generate<'a>(
        &self,
        rule: u32,
        slack: usize,
        max_len: usize,
        random: &mut Random,
        text: &mut Vec<u8>,
        mut reuse: impl FnMut(u32, &mut Random) -> Option<&'a [u8]>,
    ) -> bool {
        let (mut waiting, mut is_first) = (vec![(Symbol::Rule(rule), slack as u64)], true);
        while let Some((symbol, slack)) = waiting.pop().filter(|_| text.len() <= max_len) {
            let number = match symbol {
                Symbol::Byte(byte) => {
                    text.push(byte);
                    continue;
                }
                Symbol::Rule(number) | Symbol::End(number) => number,
            };
            if let Some(old) = (!std::mem::take(&mut is_first)).then(|| reuse(number, random)).flatten() {
                text.extend(old);
                continue;
            }
            let rule = &self.rules[number as usize];
            let mut tries = (0..TRIES).filter_map(|_| random.pick(&rule.alternatives));
            let (start, cost) = tries
                .find(|(_, cost)| cost.steps - rule.all.steps <= slack)
                .unwrap_or(&rule.alternatives[rule.simplest]);
            let (mut left, mut sharers) = (
                slack - (cost.steps - rule.all.steps),
                self.rules_in(*start).filter(|&used| self.is_elastic(used)).count() as u64,
            );
            for &symbol in self.body(*start).iter().rev() {
                let mut share = 0;
                if matches!(symbol, Symbol::Rule(used) if self.is_elastic(used as usize)) {
                    share = if sharers == 1 {
                        left
                    } else {
                        left.min(random.below((2 * left / sharers + 1) as usize) as u64)
                    };
                    (left, sharers) = (left - share, sharers - 1);
                }
                waiting.push((symbol, share));
            }
        }
        text.len() <= max_len
    }

    /// Whether it may have a use for slack.
    fn is_elastic(&self, rule: usize) -> bool {
        self.rules[rule].alternatives.iter().any(|(_, cost)| cost.steps > 1)
    }
}
