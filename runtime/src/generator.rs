//! The runtime's side of a generator from `<wayfuzz/gen.h>`. As the engine asks, it marks where each
//! choice is in the input, shows the generated value, or redraws some of the choices at random.

use crate::channel::{channel, current_input, progress};
use crate::learning::{self, Rng};
use crate::shared::{Bytes, Shared, field};
use crate::{link, run_state};
use core::ffi::{CStr, c_char};
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::choices::{Choices, Mark, NOT_DRAWN, Redraw, kind, mode};

/// How many nested parts have their context saved. Deeper ones share these slots.
const SAVED_CONTEXTS: usize = 256;
/// How many bits each choice takes in the context, which so holds the last four.
const CONTEXT_BITS_PER_CHOICE: u32 = 16;

/// The first fields of the header's `dsf_gen`.
#[repr(C)]
struct Generator {
    data: *const u8,
    size: usize,
    /// The offset of the next byte to read.
    at: usize,
}

/// Values of `State::phase`: where the generator is, relative to the choices that are redrawn.
mod phase {
    pub const BEFORE_REDRAW: u8 = 0;
    pub const IN_REDRAW: u8 = 1;
    pub const AFTER_REDRAW: u8 = 2;
    /// The new input has ended. Every further choice is zero, as it will be when that input is replayed.
    pub const ENDED: u8 = 3;
}

/// What the runtime knows of this run's generator.
struct State {
    phase: Shared<u8>,
    /// How many parts are open.
    depth: Shared<u32>,
    rng: Rng,
    /// Hashes of the last four choices, leaving out those in parts that have ended.
    context: Shared<u64>,
    /// The context at the start of each open part.
    saved_contexts: Shared<[u64; SAVED_CONTEXTS]>,
    /// Non-zero once the generator has shown its own value, which replaces the list of its choices.
    has_shown_value: Shared<u8>,
}

static STATE: State = State {
    phase: Shared::new(phase::BEFORE_REDRAW),
    depth: Shared::new(0),
    rng: Rng::new(),
    context: Shared::new(0),
    saved_contexts: Shared::new([0; _]),
    has_shown_value: Shared::new(0),
};

fn choices() -> &'static Shared<Choices> {
    field!(channel(), choices)
}

/// Whether the batch has this bit of `mode` set.
fn has_mode(bit: u32) -> bool {
    field!(choices(), mode).get() & bit != 0
}

/// Returns the redraw that the engine has asked for in the current input.
fn current_redraw() -> &'static Shared<Redraw> {
    let redraws = field!(choices(), redraws).elements();
    &redraws[progress().current.load(Relaxed) as usize % redraws.len()]
}

/// Starts a generator that reads `size` bytes, and returns whether it is to call the functions below.
/// Only a generator that reads the whole input is, since marks and redraws are offsets in that.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_gen_start(size: usize) -> bool {
    if link::get().is_none() || !run_state::is_running() || current_input().map(<[_]>::len) != Some(size) {
        return false;
    }
    let choices = choices();
    field!(choices, is_used).set(1);
    if field!(choices, mode).get() == 0 {
        return false;
    }
    let redraw = current_redraw();
    if has_mode(mode::DRAW) && field!(redraw, drawn_end).get() != NOT_DRAWN {
        // This run has started a generator before.
        return false;
    }
    STATE.phase.set(phase::BEFORE_REDRAW);
    STATE.depth.set(0);
    STATE.context.set(0);
    STATE.has_shown_value.set(0);
    field!(choices, marked).set(0);
    field!(choices, shown_bytes).set(0);
    field!(choices, learned.draw_count).set(0);
    field!(choices, learned.choices_hash).set(0);
    if has_mode(mode::DRAW) {
        let start = field!(choices, drawn_bytes).get();
        STATE.rng.seed(field!(redraw, seed).get());
        field!(redraw, drawn_start).set(start);
        field!(redraw, drawn_end).set(start);
    }
    true
}

/// Takes a choice between zero and `max`, and returns the value that the generator is to use.
/// The header has read `value` from the bytes between `start` and the generator's position.
/// `low` is what the generator will add to it.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_gen_choose(
    generator: &Generator,
    start: usize,
    value: u64,
    max: u64,
    kind: u32,
    site: u32,
    low: i64,
) -> u64 {
    if has_mode(mode::DRAW) {
        return redraw_choice(generator, start, value, max, kind, site);
    }
    add_mark(Mark { kind, label: site, start: start as u32, end: generator.at as u32 });
    if kind != kind::MORE {
        show_choice(format_args!("{} ", i128::from(low) + i128::from(value)));
    }
    value
}

/// Draws a choice if it is one to redraw, and otherwise keeps the value that was `read`. Either way
/// the value is added to the new input, which makes the same choices with no help.
fn redraw_choice(generator: &Generator, start: usize, read: u64, max: u64, kind: u32, site: u32) -> u64 {
    let choices = choices();
    let redraw = current_redraw();
    if STATE.phase.get() == phase::BEFORE_REDRAW && start >= field!(redraw, start).get() as usize {
        STATE.phase.set(phase::IN_REDRAW);
    }
    let is_redrawn = STATE.phase.get() == phase::IN_REDRAW;
    let width = max.max(1).ilog2() as usize / 8 + 1;
    let end = field!(redraw, drawn_end).get();
    let length = end.wrapping_sub(field!(redraw, drawn_start).get()) as usize;
    let has_value = is_redrawn || generator.at - start == width;
    let fits = length + width <= field!(redraw, room).get() as usize;
    let bytes = match field!(choices, drawn).elements().get(end as usize..end as usize + width) {
        Some(bytes) if fits && has_value && STATE.phase.get() != phase::ENDED => bytes,
        _ => {
            STATE.phase.set(phase::ENDED);
            return 0;
        }
    };
    let value = if is_redrawn { draw(redraw, max, kind, site) } else { read };
    bytes.write(&value.to_le_bytes()[..width]);
    field!(redraw, drawn_end).set(end + width as u32);
    field!(choices, drawn_bytes).set(end + width as u32);

    // To `dsf_gen_more`, every value but zero means the same.
    let meaning = if kind == kind::MORE { value.min(1) } else { value };
    let hash = learning::mix(site.into(), meaning);
    let short_hash = hash >> (u64::BITS - CONTEXT_BITS_PER_CHOICE);
    STATE.context.set(STATE.context.get() << CONTEXT_BITS_PER_CHOICE | short_hash);
    let choices_hash = field!(choices, learned.choices_hash);
    choices_hash.set(learning::mix(choices_hash.get(), hash));
    value
}

/// Draws a value at random, or returns zero once the redraw has used up its draws.
fn draw(redraw: &Shared<Redraw>, max: u64, kind: u32, site: u32) -> u64 {
    let draws_left = field!(redraw, draws).get();
    if draws_left == 0 {
        return 0;
    }
    field!(redraw, draws).set(draws_left - 1);
    let context = if has_mode(mode::LEARN) { Some(STATE.context.get()) } else { None };
    let value = learning::draw(&STATE.rng, max, kind == kind::LENGTH, site, context);
    // Only inputs that are drawn whole are learned from. Whether a mutant is new and valid says more
    // about its parent than about its draws.
    if field!(redraw, start).get() != 0 || field!(redraw, depth).get() != 0 {
        field!(choices(), learned.draw_count).set(0);
    }
    value
}

fn saved_context(depth: u32) -> &'static Shared<u64> {
    &STATE.saved_contexts.elements()[depth as usize % SAVED_CONTEXTS]
}

/// Starts a `DSF_GEN_PART`.
///
/// # Safety
/// `name` must be a C string.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_gen_enter(generator: &Generator, name: *const c_char) {
    let depth = STATE.depth.get();
    saved_context(depth).set(STATE.context.get());
    STATE.depth.set(depth + 1);
    if !has_mode(mode::DRAW) {
        // SAFETY: the caller vouches that the name is a C string.
        let name = unsafe { CStr::from_ptr(name) };
        let label = xxhash_rust::xxh3::xxh3_64(name.to_bytes()) as u32;
        add_mark(Mark { kind: kind::ENTER, label, start: generator.at as u32, end: generator.at as u32 });
        show_choice(format_args!("{}( ", name.to_str().unwrap_or_default()));
    }
}

/// Ends a `DSF_GEN_PART`. After the part that is redrawn, the generator goes back to reading the input.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_gen_leave(generator: &mut Generator) {
    let depth = STATE.depth.get().saturating_sub(1);
    STATE.depth.set(depth);
    STATE.context.set(saved_context(depth).get());
    if !has_mode(mode::DRAW) {
        add_mark(Mark { kind: kind::LEAVE, label: 0, start: generator.at as u32, end: generator.at as u32 });
        show_choice(format_args!(") "));
    } else if STATE.phase.get() == phase::IN_REDRAW && depth < field!(current_redraw(), depth).get() {
        STATE.phase.set(phase::AFTER_REDRAW);
        generator.at = generator.size.min(field!(current_redraw(), end).get() as usize);
    }
}

/// Implements `dsf_gen_show`: takes the next piece of the generated value.
///
/// # Safety
/// `size` bytes must be readable at `text`.
#[unsafe(no_mangle)]
unsafe extern "C" fn wayfuzz_gen_show(text: *const u8, size: usize) {
    if !has_mode(mode::SHOW) || size == 0 {
        return;
    }
    if STATE.has_shown_value.get() == 0 {
        STATE.has_shown_value.set(1);
        field!(choices(), shown_bytes).set(0);
    }
    // SAFETY: the caller vouches for `size` bytes, and the size is not zero, so the pointer is not null.
    show(unsafe { core::slice::from_raw_parts(text, size) });
}

fn add_mark(mark: Mark) {
    let count = field!(choices(), marked);
    if has_mode(mode::MARK)
        && let Some(slot) = field!(choices(), marks).elements().get(count.get() as usize)
    {
        slot.set(mark);
        count.set(count.get() + 1);
    }
}

/// Adds to the value's text in the channel, as much as fits.
fn show(text: &[u8]) {
    let used = field!(choices(), shown_bytes);
    let free = field!(choices(), shown).elements().get(used.get() as usize..).unwrap_or_default();
    let length = free.len().min(text.len());
    free[..length].write(&text[..length]);
    used.set(used.get() + length as u32);
}

/// Adds to the list of choices, which stands in for the value of a generator that shows none.
fn show_choice(text: core::fmt::Arguments) {
    struct Shown;
    impl Write for Shown {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            show(text.as_bytes());
            Ok(())
        }
    }
    if has_mode(mode::SHOW) && STATE.has_shown_value.get() == 0 {
        let _ = Shown.write_fmt(text);
    }
}
