//! Takes the operands that hooks offer. It keeps a whole run's, as the operand log, or the first with
//! which a watched site failed, or the nearest at some sites.

use crate::channel::{append, channel, progress};
use crate::shared::{Bytes, Shared, field};
use crate::support::HASH_MULTIPLIER;
use crate::{gates, nearest, watched_sites};
use wayfuzz_protocol::channel::{IntegerOperands, MAX_OPERAND_BYTES, StringOperands};
use wayfuzz_protocol::unit::gate::{OFFER, SHUT, SOLVED};
use wayfuzz_protocol::unit::traits;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// How many bits of a hash index `LOGGED`.
const LOGGED_HASH_BITS: u32 = 16;
const HASH_ROTATION: u32 = 23;

/// Which operands the engine wants from a batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Wanted {
    Nothing,
    /// The operand log.
    All,
    /// The nearest operands at each of the sites that the engine has listed.
    Nearest,
    /// The first operands that differ, at the observed site and at any checksum. Only those sites
    /// offer operands in such a batch.
    FirstFailure {
        observed: Option<u32>,
    },
}

impl Wanted {
    // Any smaller number is the key of the observed site.
    const NOTHING: u64 = u64::MAX;
    const ALL: u64 = u64::MAX - 1;
    const ONLY_CHECKSUMS: u64 = u64::MAX - 2;
    const NEAREST: u64 = u64::MAX - 3;

    /// Packs the value into one word, which hooks on other threads can read atomically.
    fn to_word(self) -> u64 {
        match self {
            Wanted::Nothing => Self::NOTHING,
            Wanted::All => Self::ALL,
            Wanted::Nearest => Self::NEAREST,
            Wanted::FirstFailure { observed } => observed.map_or(Self::ONLY_CHECKSUMS, u64::from),
        }
    }

    fn from_word(word: u64) -> Wanted {
        match word {
            Self::NOTHING => Wanted::Nothing,
            Self::ALL => Wanted::All,
            Self::NEAREST => Wanted::Nearest,
            _ => Wanted::FirstFailure { observed: word.try_into().ok() },
        }
    }
}

static WANTED: Shared<u64> = Shared::new(Wanted::NOTHING);
/// For each byte value, 1 if the logged input contains it.
static IN_INPUT: Shared<[u8; 256]> = Shared::new([0; _]);
/// A bit for the hash of each pair of operands in the log. A rare collision only loses a pair.
static LOGGED: Shared<[u8; (1 << LOGGED_HASH_BITS) / 8]> = Shared::new([0; _]);

pub fn want(wanted: Wanted) {
    WANTED.set(wanted.to_word());
}

/// Prepares for a run whose operands are all wanted.
pub fn start_log(input: &[Shared<u8>]) {
    LOGGED.elements().set_all(0);
    IN_INPUT.elements().set_all(0);
    for byte in input {
        IN_INPUT.elements()[usize::from(byte.get())].set(1);
    }
}

/// Marks the operands with this hash as logged, and returns whether they were not yet.
fn mark_logged(hash: u64) -> bool {
    let index = (hash >> (u64::BITS - LOGGED_HASH_BITS)) as usize;
    let byte = &LOGGED.elements()[index / 8];
    let bit = 1 << (index % 8);
    let before = byte.get();
    byte.set(before | bit);
    before & bit == 0
}

/// Counts an offer in the gate's high bits, and shuts the gate when they are full. A site in a loop
/// would otherwise crowd out the others, and make the run slow.
fn count_offer(gate: &'static Shared<u8>, site_traits: u32) {
    let before = gate.get();
    gate.set(before.checked_add(OFFER).unwrap_or(before | SHUT));
    // A switch whose cases are all shut would be taken for solved.
    if gate.get() & (SHUT | SOLVED) == SHUT && site_traits & traits::CASE == 0 {
        gates::note_busy(gate);
    }
}

/// Whether a pair of integers can help a mutator. Pairs of single bytes are so common that they
/// are kept only if the input has the byte to replace, or the site is still unsolved.
fn is_worth_logging(a: u64, b: u64, site_traits: u32, is_solved: bool) -> bool {
    let is_in_input = |value: u64| IN_INPUT.elements()[usize::from(value as u8)].get() != 0;
    let is_wide = a | b > u8::MAX.into();
    if site_traits & traits::CONSTANT != 0 {
        let is_case = site_traits & traits::CASE != 0;
        a != b && (is_wide || is_in_input(a) || (!is_solved && !is_case))
    } else {
        // Wide operands that are equal may be a checksum that the input passes.
        is_wide || (a != b && (is_in_input(a) || is_in_input(b) || !is_solved))
    }
}

/// Takes two integers of `length` bytes from the site that has this gate.
#[unsafe(no_mangle)]
pub extern "C" fn wayfuzz_offer_integers(
    gate: &'static Shared<u8>,
    a: u64,
    b: u64,
    length: usize,
    site_traits: u32,
) {
    let is_solved = gate.get() & SOLVED != 0;
    let operands = || IntegerOperands {
        a,
        b,
        site: gates::key_of(gate),
        length: length.min(size_of::<u64>()) as u8,
        traits: site_traits as u8,
        is_solved: is_solved.into(),
    };
    match Wanted::from_word(WANTED.get()) {
        Wanted::Nothing => {}
        Wanted::Nearest => nearest::offer_integers(operands()),
        Wanted::FirstFailure { observed } => {
            let operands = operands();
            let first = if observed == Some(operands.site) {
                field!(channel(), observed)
            } else {
                field!(channel(), failed_integers)
            };
            if !first.get().differs() {
                first.set(operands);
            }
        }
        Wanted::All => {
            count_offer(gate, site_traits);
            // A pair of single bytes is logged once in all, and a wider pair once for each site.
            let site = if a | b > u8::MAX.into() { gate.as_ptr().addr() as u64 } else { 0 };
            let mix =
                |hash: u64, word: u64| (hash.rotate_left(HASH_ROTATION) ^ word).wrapping_mul(HASH_MULTIPLIER);
            if is_worth_logging(a, b, site_traits, is_solved)
                && mark_logged([site, a, b].into_iter().fold(1, mix))
            {
                append(field!(channel(), integers).elements(), &progress().integers, operands());
            }
        }
    }
}

/// Takes two byte strings from the site that has this gate.
///
/// # Safety
/// `length` bytes must be readable at both `a` and `b`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wayfuzz_offer_bytes(
    gate: &'static Shared<u8>,
    a: *const u8,
    b: *const u8,
    length: usize,
) {
    let wanted = Wanted::from_word(WANTED.get());
    if length == 0 || wanted == Wanted::Nothing {
        return;
    }
    let length = length.min(MAX_OPERAND_BYTES);
    let mut operands =
        StringOperands { site: gates::key_of(gate), length: length as u8, a: [0; _], b: [0; _] };
    // The reads are volatile so that they do not become a `memcpy`, which a sanitizer would check.
    for index in 0..length {
        // SAFETY: `index` is below `length`, and the caller vouches for that many bytes in both strings.
        unsafe {
            operands.a[index] = a.add(index).read_volatile();
            operands.b[index] = b.add(index).read_volatile();
        }
    }
    if wanted == Wanted::Nearest {
        return nearest::offer_strings(operands);
    }
    if let Wanted::FirstFailure { observed } = wanted {
        if observed == Some(operands.site) {
            let [a, b] = operands.sides().map(xxh3_64);
            wayfuzz_offer_integers(gate, a, b, size_of::<u64>(), 0);
        } else if watched_sites::failed_strings().is_none() {
            field!(channel(), failed_strings).set(operands);
        }
        return;
    }
    count_offer(gate, 0);
    if mark_logged(xxh3_64_with_seed(&operands.a[..length], xxh3_64(&operands.b[..length]))) {
        append(field!(channel(), strings).elements(), &progress().strings, operands);
    }
}
