//! A regular expression as a program for the matcher, with its cells.

use super::letters::Letters;
use crate::object::{Global, global};
use crate::unit::{Cells, RegexUnit};
use serde::Deserialize;
use wayfuzz_protocol::unit::{REGEX_FILE, RegexRepetition, Row, SiteList, SiteTable};

/// The sites that the expressions which are made during runs share. There may be no end of those.
const SHARED_SITES: usize = 8192;

/// The order in which a repetition tries its counts.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    Greedy,
    Lazy,
    /// It takes the most, and tries no other.
    Possessive,
}

/// A position that has to be met.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    Start,
    LineStart,
    End,
    /// The end, or a newline that is the last character.
    LastLineEnd,
    LineEnd,
    /// `\b` or `\B`.
    Boundary {
        is_wanted: bool,
        is_unicode: bool,
    },
}

/// One step of a program. Where it does not say otherwise, the next one follows.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Instruction {
    /// The first, which counts the calls.
    Enter,
    Letter(Letters),
    /// A repetition of one character.
    Run {
        letters: Letters,
        least: usize,
        most: usize,
        order: Order,
    },
    At(Anchor),
    /// Goes on, and if that fails, goes to the other instruction.
    Either(usize),
    Jump(usize),
    /// Starts any other repetition. Its register counts its rounds, and the next one has where the last began.
    Repeat(usize),
    /// Chooses between another round, which follows, and the `exit`.
    Round {
        register: usize,
        least: usize,
        most: usize,
        order: Order,
        exit: usize,
    },
    /// Keeps the position in a register, as a group's start or end.
    Save(usize),
    /// The text of the group whose start is in a register.
    Again {
        register: usize,
        ignores_case: bool,
    },
    /// Goes to the other instruction unless that group has matched.
    IfGroup {
        register: usize,
        otherwise: usize,
    },
    /// Matches what follows up to a `Return`, from so far `behind`, and then goes to the `exit` without moving.
    Look {
        behind: usize,
        is_wanted: bool,
        exit: usize,
    },
    /// The same, but it moves on. Neither is ever backtracked into.
    Atomic {
        exit: usize,
    },
    Return,
    Match,
}

/// What the package says of an expression.
#[derive(Deserialize)]
pub struct Description {
    /// Its text, as it is shown to the user.
    text: String,
    program: Vec<Instruction>,
    registers: usize,
    /// The fewest characters that it can match.
    shortest: usize,
    words: Vec<Vec<u8>>,
    repetitions: Vec<RegexRepetition>,
    /// Whether it is a part of the target, and not made from an input.
    is_constant: bool,
}

pub struct Model {
    pub text: String,
    pub program: Vec<Instruction>,
    pub registers: usize,
    pub shortest: usize,
    pub is_constant: bool,
    pub unit: RegexUnit,
}

fn load_unit(text: &str, sites: usize, literals: Vec<Vec<u8>>, repetitions: &[RegexRepetition]) -> RegexUnit {
    let rows = vec![Row { file: 0, line: 0, function: 1 }; sites];
    let table = SiteTable {
        strings: vec![REGEX_FILE.into(), text.into()],
        lists: vec![SiteList { kind: "edge".into(), rows }],
        literals,
        ..SiteTable::default()
    };
    RegexUnit::load(table, repetitions)
}

/// Some of the shared sites, which an expression's text chooses. A longer program than they are counts only its start.
fn shared_sites(text: &str, sites: usize) -> RegexUnit {
    fn from<T>(cells: Cells<T>, start: usize) -> Cells<T> {
        cells.get(start..).unwrap_or_default()
    }
    static SHARED: Global<Option<RegexUnit>> = global(None);
    let shared =
        SHARED.get().unwrap_or_else(|| load_unit("that a run has made", SHARED_SITES, Vec::new(), &[]));
    SHARED.set(Some(shared));
    // The first site stands for the calls of the whole unit.
    let start =
        1 + xxhash_rust::xxh3::xxh3_64(text.as_bytes()) as usize % SHARED_SITES.saturating_sub(sites).max(1);
    RegexUnit { steps: from(shared.steps, start), times_taken: from(shared.times_taken, start), ..shared }
}

impl Model {
    pub fn load(description: Description) -> Model {
        let Description { text, program, registers, shortest, words, repetitions, is_constant } = description;
        let unit = match is_constant {
            true => load_unit(&text, program.len(), words, &repetitions),
            false => shared_sites(&text, program.len()),
        };
        Model { text, program, registers, shortest, is_constant, unit }
    }
}
