//! Draws a generator's choices, and favours those that led to new valid inputs in the same context (RLCheck).

use crate::link::channel;
use wayfuzz_protocol::choices::mode;

/// Of a wider choice, so many values are drawn blindly, and the best is favoured.
const MOST_WEIGHED: usize = 16;
const BLIND_ONE_IN: u64 = 32;
const FIRST_WORTH: u16 = u16::MAX / 4;
/// A choice's worth is kept in its context and in any. Each moves by this power of a half.
const RATES: [u32; 2] = [4, 7];

pub struct Dice(pub u64);

impl Dice {
    fn word(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(1);
        mix(self.0, 0)
    }

    fn up_to(&mut self, last: u64) -> u64 {
        ((u128::from(self.word()) * (u128::from(last) + 1)) >> 64) as u64
    }

    /// In a wide range the ends matter most, and among lengths the short ones.
    fn value(&mut self, last: u64, is_length: bool) -> u64 {
        if last <= 255 && !is_length {
            return self.up_to(last);
        }
        let shift = self.up_to(last.ilog2().into());
        match (self.up_to(3), self.up_to(last >> shift)) {
            (0, _) if !is_length => self.up_to(last),
            (1, near) if !is_length => last - near,
            (_, near) => near,
        }
    }
}

pub fn mix(a: u64, b: u64) -> u64 {
    let fold = |word: u64, odd: u64| {
        let wide = u128::from(word) * u128::from(odd);
        (wide >> 64) as u64 ^ wide as u64
    };
    fold(fold(a ^ 0x243f_6a88_85a3_08d3, 0x9e37_79b9_7f4a_7c15) ^ b, 0xb7e1_5162_8aed_2a6b)
}

/// With no context, nothing is learned or used.
pub fn draw(dice: &mut Dice, last: u64, is_length: bool, site: u32, context: Option<u64>) -> u64 {
    let Some(context) = context.filter(|_| last <= 255) else { return dice.value(last, is_length) };
    let memory = &mut channel().choices.memory;
    let (rows, size) = ([mix(site.into(), context), mix(site.into(), !0)], memory.worth.len() as u64);
    let places = |value: u64| rows.map(|row| (row.wrapping_add(value) % size) as u32);
    let value = if dice.up_to(BLIND_ONE_IN - 1) == 0 {
        dice.value(last, is_length)
    } else {
        let (mut candidates, mut total) = ([(0, 0); MOST_WEIGHED], 0);
        let candidates = &mut candidates[..MOST_WEIGHED.min(last as usize + 1)];
        for (index, candidate) in candidates.iter_mut().enumerate() {
            let value = if last < MOST_WEIGHED as u64 { index as u64 } else { dice.value(last, is_length) };
            let known =
                places(value).map(|place| memory.worth[place as usize]).into_iter().find(|&worth| worth > 0);
            total += u64::from(known.unwrap_or(FIRST_WORTH)).pow(2);
            *candidate = (total, value);
        }
        let ticket = dice.up_to(total - 1);
        candidates.iter().find(|(below, _)| ticket < *below).map_or(0, |&(_, value)| value)
    };
    if let Some(step) = memory.trail.get_mut(memory.steps as usize) {
        (*step, memory.steps) = (places(value), memory.steps + 1);
    }
    value
}

/// After each run of a batch.
#[inline(always)]
pub fn reward(is_valid: bool) {
    if channel().choices.mode & mode::LEARN != 0 {
        learn(is_valid);
    }
}

#[inline(never)]
fn learn(is_valid: bool) {
    let memory = &mut channel().choices.memory;
    let (seen, mark) =
        (&mut memory.seen[memory.hash as usize % memory.seen.len()], (memory.hash >> 32) as u32);
    let reward = if is_valid && core::mem::replace(seen, mark) != mark { i32::from(u16::MAX) } else { 1 };
    for places in memory.trail.iter().take(core::mem::take(&mut memory.steps) as usize) {
        let [own, general] = places.map(|place| place as usize % memory.worth.len());
        let start = Some(memory.worth[general]).filter(|&worth| worth > 0).unwrap_or(FIRST_WORTH);
        for (place, rate) in [own, general].into_iter().zip(RATES) {
            let worth = i32::from(Some(memory.worth[place]).filter(|&worth| worth > 0).unwrap_or(start));
            memory.worth[place] = (worth + (reward - worth) / (1 << rate)) as u16;
        }
    }
}
