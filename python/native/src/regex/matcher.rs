//! Runs a model as `re` runs its expression: by backtracking, with the same choices in the same order.

use super::letters::{Category, Letters, cases_of};
use super::model::{Anchor, Instruction, Model, Order};
use crate::domains;
use crate::object::{Global, Text, global};
use std::ops::Range;

/// What a register has before it is set.
const UNSET: usize = usize::MAX;
/// The instruction after `Enter`.
const FIRST: usize = 1;
/// The most choices that are kept for the next match. One long text must not hold on to its memory.
const KEPT_CHOICES: usize = 4096;

/// Where a program is: at an instruction, and at a character.
#[derive(Clone, Copy)]
struct State {
    step: usize,
    at: usize,
}

/// What to do if all that was tried since fails.
#[derive(Clone, Copy)]
enum Choice {
    GoOn(State),
    /// Sets a register back, and goes on to an earlier choice.
    Undo {
        register: usize,
        value: usize,
    },
    /// Has the `Run` of that step end one character earlier, but not before `bound`.
    Shorter {
        state: State,
        bound: usize,
    },
    /// Has it end one character later, but not after `bound`.
    Longer {
        state: State,
        bound: usize,
    },
    /// Begins another round of a lazy repetition.
    Round {
        state: State,
        register: usize,
    },
}

/// The memory of the last matcher.
static SPARE: Global<(Vec<Choice>, Vec<usize>)> = global((Vec::new(), Vec::new()));

pub struct Matcher<'a> {
    model: &'a Model,
    text: Text,
    /// The text is taken to end here.
    end: usize,
    /// Where a match has to end, or must not end.
    wanted_end: Option<usize>,
    refused_end: Option<usize>,
    choices: Vec<Choice>,
    registers: Vec<usize>,
    steps: u64,
}

impl Drop for Matcher<'_> {
    fn drop(&mut self) {
        domains::STEPS.update(|steps| steps + self.steps);
        self.choices.clear();
        self.choices.shrink_to(KEPT_CHOICES);
        SPARE.set((std::mem::take(&mut self.choices), std::mem::take(&mut self.registers)));
    }
}

impl<'a> Matcher<'a> {
    pub fn new(model: &'a Model, text: Text, end: usize) -> Matcher<'a> {
        let (choices, registers) = SPARE.take();
        let mut matcher =
            Matcher { model, text, end, wanted_end: None, refused_end: None, choices, registers, steps: 0 };
        model.unit.flag.set(1);
        matcher.count(0, 1);
        matcher
    }

    /// Whether it matches at a position, as `match` or `fullmatch` would say.
    pub fn matches(&mut self, at: usize, is_full: bool) -> bool {
        self.wanted_end = is_full.then_some(self.end);
        self.forget();
        at + self.model.shortest <= self.end && self.run(State { step: FIRST, at }).is_some()
    }

    /// The first match from a position on. After an empty match, another one there does not count.
    pub fn search(&mut self, from: usize, follows_empty_match: bool) -> Option<Range<usize>> {
        self.refused_end = follows_empty_match.then_some(from);
        self.forget();
        let last = match self.model.program[FIRST] {
            Instruction::At(Anchor::Start) => 0,
            _ => self.end.checked_sub(self.model.shortest)?,
        };
        (from..=last).find_map(|at| Some(at..self.run(State { step: FIRST, at })?))
    }

    /// Finds matches one after another, as `findall` does, but no more than some.
    pub fn search_all(&mut self, from: usize, most: usize) {
        let mut last = self.search(from, false);
        for _ in 1..most {
            let Some(found) = last else { break };
            last = self.search(found.end, found.is_empty());
        }
    }

    /// Forgets the last match. One that has failed has undone all that it did.
    fn forget(&mut self) {
        self.choices.clear();
        self.registers.clear();
        self.registers.resize(self.model.registers, UNSET);
    }

    #[inline]
    fn count(&mut self, step: usize, times: usize) {
        let unit = &self.model.unit;
        unit.steps.get(step).inspect(|cell| cell.set(1));
        unit.times_taken.get(step).inspect(|cell| cell.set(cell.get().saturating_add(times as u32)));
        self.steps += times as u64;
    }

    fn set(&mut self, register: usize, value: usize) {
        let value = std::mem::replace(&mut self.registers[register], value);
        self.choices.push(Choice::Undo { register, value });
    }

    #[inline]
    fn is_in(&self, letters: &Letters, at: usize) -> bool {
        at < self.end && letters.has(self.text.at(at))
    }

    /// Runs up to a `Return` or a `Match`, and returns the position there.
    fn run(&mut self, mut state: State) -> Option<usize> {
        let earlier_choices = self.choices.len();
        loop {
            self.count(state.step, 1);
            let next = match self.model.program[state.step] {
                Instruction::Return => {
                    self.drop_choices_after(earlier_choices);
                    return Some(state.at);
                }
                Instruction::Match
                    if self.wanted_end.is_none_or(|end| end == state.at)
                        && self.refused_end != Some(state.at) =>
                {
                    return Some(state.at);
                }
                _ => self.step(state),
            };
            state = match next {
                Some(next) => next,
                None => self.backtrack(earlier_choices)?,
            };
        }
    }

    /// Keeps only what sets registers back, of the choices after so many.
    fn drop_choices_after(&mut self, count: usize) {
        self.choices.extract_if(count.., |choice| !matches!(choice, Choice::Undo { .. })).for_each(drop);
    }

    /// Does one instruction. Returns `None` if it fails.
    #[inline]
    fn step(&mut self, State { step, at }: State) -> Option<State> {
        let next = State { step: step + 1, at };
        let go_to = |step: usize| Some(State { step, at });
        match self.model.program[step] {
            Instruction::Letter(ref letters) => {
                self.is_in(letters, at).then_some(State { at: at + 1, ..next })
            }
            Instruction::Run { ref letters, least, most, order } => {
                let bound = self.end.min(at.saturating_add(most));
                let first_end = if order == Order::Lazy { bound.min(at + least) } else { bound };
                let mut end = first_end;
                if !letters.has_all() {
                    end = (at..first_end).find(|&at| !self.is_in(letters, at)).unwrap_or(first_end);
                    self.count(step, end - at);
                }
                let state = State { step, at: end };
                match order {
                    _ if end - at < least => return None,
                    Order::Greedy => self.choices.push(Choice::Shorter { state, bound: at + least }),
                    Order::Lazy => self.choices.push(Choice::Longer { state, bound }),
                    Order::Possessive => {}
                }
                Some(State { at: end, ..next })
            }
            Instruction::At(anchor) => self.is_at(anchor, at).then_some(next),
            Instruction::Either(other) => {
                self.choices.push(Choice::GoOn(State { step: other, at }));
                Some(next)
            }
            Instruction::Jump(target) => go_to(target),
            Instruction::Repeat(register) => {
                self.set(register, 0);
                self.set(register + 1, UNSET);
                Some(next)
            }
            Instruction::Round { register, least, most, order, exit } => {
                let rounds = self.registers[register];
                if rounds < least {
                    self.set(register, rounds + 1);
                    Some(next)
                } else if rounds >= most || self.registers[register + 1] == at {
                    go_to(exit)
                } else if order == Order::Lazy {
                    self.choices.push(Choice::Round { state: next, register });
                    go_to(exit)
                } else {
                    self.choices.push(Choice::GoOn(State { step: exit, at }));
                    Some(self.begin_round(next, register))
                }
            }
            Instruction::Save(register) => {
                self.set(register, at);
                Some(next)
            }
            Instruction::Again { register, ignores_case } => {
                let group = self.group(register).filter(|group| at + group.len() <= self.end)?;
                let folded =
                    |at| if ignores_case { cases_of(self.text.at(at), true)[0] } else { self.text.at(at) };
                let equal = group.clone().zip(at..).take_while(|&(a, b)| folded(a) == folded(b)).count();
                self.count(step, equal);
                (equal == group.len()).then_some(State { at: at + equal, ..next })
            }
            Instruction::IfGroup { register, otherwise } => {
                self.group(register).map_or(go_to(otherwise), |_| Some(next))
            }
            Instruction::Look { behind, is_wanted, exit } => {
                let end = at.checked_sub(behind).and_then(|at| self.run(State { at, ..next }));
                go_to(exit).filter(|_| end.is_some() == is_wanted)
            }
            Instruction::Atomic { exit } => self.run(next).map(|at| State { step: exit, at }),
            Instruction::Enter | Instruction::Return | Instruction::Match => None,
        }
    }

    fn begin_round(&mut self, state: State, register: usize) -> State {
        self.set(register, self.registers[register] + 1);
        self.set(register + 1, state.at);
        state
    }

    fn group(&self, register: usize) -> Option<Range<usize>> {
        let (start, end) = (self.registers[register], self.registers[register + 1]);
        (start <= end && end != UNSET).then_some(start..end)
    }

    fn is_at(&self, anchor: Anchor, at: usize) -> bool {
        let is_newline = |at: usize| at < self.end && self.text.at(at) == u32::from(b'\n');
        match anchor {
            Anchor::Start => at == 0,
            Anchor::LineStart => at == 0 || is_newline(at - 1),
            Anchor::End => at == self.end,
            Anchor::LastLineEnd => at == self.end || (at + 1 == self.end && is_newline(at)),
            Anchor::LineEnd => at == self.end || is_newline(at),
            Anchor::Boundary { is_wanted, is_unicode } => {
                let is_word = |at: usize| at < self.end && Category::Word.has(self.text.at(at), is_unicode);
                ((at > 0 && is_word(at - 1)) != is_word(at)) == is_wanted
            }
        }
    }

    /// Takes up the last choice, unless only so many earlier ones are left.
    fn backtrack(&mut self, earlier_choices: usize) -> Option<State> {
        while self.choices.len() > earlier_choices {
            match self.choices.pop()? {
                Choice::GoOn(state) => return Some(state),
                Choice::Undo { register, value } => self.registers[register] = value,
                Choice::Round { state, register } => return Some(self.begin_round(state, register)),
                Choice::Shorter { state: State { step, at }, bound } if at > bound => {
                    self.choices.push(Choice::Shorter { state: State { step, at: at - 1 }, bound });
                    return Some(State { step: step + 1, at: at - 1 });
                }
                Choice::Longer { state: State { step, at }, bound } if at < bound => {
                    let Instruction::Run { letters, .. } = &self.model.program[step] else { return None };
                    if self.is_in(letters, at) {
                        self.choices.push(Choice::Longer { state: State { step, at: at + 1 }, bound });
                        return Some(State { step: step + 1, at: at + 1 });
                    }
                }
                Choice::Shorter { .. } | Choice::Longer { .. } => {}
            }
        }
        None
    }
}
