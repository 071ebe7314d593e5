//! Follows a generator of `<wayfuzz/gen.h>`: marks its choices, shows its value, or draws afresh in a hole.

use crate::learning::{self, Dice};
use crate::link::{self, channel};
use crate::run;
use crate::support::Global;
use core::ffi::{CStr, c_char};
use core::fmt::Write;
use core::sync::atomic::Ordering::Relaxed;
use wayfuzz_protocol::choices::{Mark, NOT_DRAWN, Redraw, kind, mode};

/// The header's `dsf_gen`.
#[repr(C)]
struct Generator {
    data: *const u8,
    size: usize,
    at: usize,
}

#[derive(PartialEq)]
enum Stage {
    BeforeHole,
    InHole,
    AfterHole,
    /// The drawn input has no more room, so every choice is zero, as it will be when that is replayed.
    Full,
}

struct Guide {
    stage: Stage,
    depth: usize,
    dice: Dice,
    /// The last four choices, leaving out those in parts that have ended; and that at the start of each open part.
    context: u64,
    outer: [u64; 256],
    /// The generator has shown its own value, which replaces the list of choices.
    has_value: bool,
}

static GUIDE: Global<Guide> = Global::new(Guide {
    stage: Stage::BeforeHole,
    depth: 0,
    dice: Dice(0),
    context: 0,
    outer: [0; _],
    has_value: false,
});

fn wants(bit: u32) -> bool {
    channel().choices.mode & bit != 0
}

fn hole() -> &'static mut Redraw {
    let holes = &mut channel().choices.redraws;
    &mut holes[channel().progress.current.load(Relaxed) as usize % holes.len()]
}

/// Returns whether the generator is to call the functions below. Only one that reads the whole input is.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_gen_start(size: usize) -> bool {
    if link::get().is_none() || !run::is_running() {
        return false;
    }
    let (current, choices) = (channel().progress.current.load(Relaxed) as usize, &mut channel().choices);
    let end_of = |input: usize| channel().ends.get(input).copied().unwrap_or(0) as usize;
    if size != end_of(current).wrapping_sub(end_of(current.wrapping_sub(1))) {
        return false;
    }
    choices.is_used = 1;
    if choices.mode == 0 || (wants(mode::DRAW) && hole().drawn_end != NOT_DRAWN) {
        return false;
    }
    let guide = GUIDE.get();
    (guide.stage, guide.depth, guide.context, guide.has_value) = (Stage::BeforeHole, 0, 0, false);
    (choices.marked, choices.shown_bytes, choices.memory.steps, choices.memory.hash) = (0, 0, 0, 0);
    if wants(mode::DRAW) {
        let hole = hole();
        (guide.dice, hole.drawn_start, hole.drawn_end) =
            (Dice(hole.seed), choices.drawn_bytes, choices.drawn_bytes);
    }
    true
}

/// The header has read `value`, of at most `last`, from the bytes between `start` and where it now is.
#[unsafe(no_mangle)]
extern "C" fn wayfuzz_gen_choose(
    generator: &mut Generator,
    start: usize,
    value: u64,
    last: u64,
    kind: u32,
    site: u32,
    low: i64,
) -> u64 {
    if wants(mode::DRAW) {
        return draw(generator, start, value, last, kind, site);
    }
    mark(Mark { kind, label: site, start: start as u32, end: generator.at as u32 });
    if kind != kind::MORE {
        list(format_args!("{} ", i128::from(low) + i128::from(value)));
    }
    value
}

fn draw(generator: &mut Generator, start: usize, read: u64, last: u64, kind: u32, site: u32) -> u64 {
    let (guide, hole, choices) = (GUIDE.get(), hole(), &mut channel().choices);
    let width = last.max(1).ilog2() as usize / 8 + 1;
    if guide.stage == Stage::BeforeHole && start >= hole.start as usize {
        guide.stage = Stage::InHole;
    }
    let room = choices.drawn.get_mut(hole.drawn_end as usize..hole.drawn_end as usize + width);
    let has_input = guide.stage == Stage::InHole || generator.at - start == width;
    let fits = hole.drawn_end.wrapping_sub(hole.drawn_start) as usize + width <= hole.room as usize;
    let Some(room) = room.filter(|_| fits && has_input && guide.stage != Stage::Full) else {
        guide.stage = Stage::Full;
        return 0;
    };
    let value = match guide.stage {
        Stage::InHole if hole.draws == 0 => 0,
        Stage::InHole => {
            hole.draws -= 1;
            let context = wants(mode::LEARN).then_some(guide.context);
            let value = learning::draw(&mut guide.dice, last, kind == kind::LENGTH, site, context);
            // Whether a mutant is new and valid says more of its parent than of its draws.
            choices.memory.steps *= u32::from(hole.start == 0 && hole.depth == 0);
            value
        }
        _ => read,
    };
    room.copy_from_slice(&value.to_le_bytes()[..width]);
    hole.drawn_end += width as u32;
    choices.drawn_bytes = hole.drawn_end;
    // Every answer to `more` but zero means the same.
    let step = learning::mix(site.into(), if kind == kind::MORE { value.min(1) } else { value });
    guide.context = guide.context << 16 | step >> 48;
    choices.memory.hash = learning::mix(choices.memory.hash, step);
    value
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_gen_enter(generator: &mut Generator, name: *const c_char) {
    let guide = GUIDE.get();
    guide.outer[guide.depth % guide.outer.len()] = guide.context;
    guide.depth += 1;
    if !wants(mode::DRAW) {
        // SAFETY: the header passes a C string.
        let (name, at) = (unsafe { CStr::from_ptr(name) }, generator.at as u32);
        mark(Mark {
            kind: kind::ENTER,
            label: xxhash_rust::xxh3::xxh3_64(name.to_bytes()) as u32,
            start: at,
            end: at,
        });
        list(format_args!("{}( ", name.to_str().unwrap_or_default()));
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_gen_leave(generator: &mut Generator) {
    let guide = GUIDE.get();
    guide.depth = guide.depth.saturating_sub(1);
    guide.context = guide.outer[guide.depth % guide.outer.len()];
    if !wants(mode::DRAW) {
        mark(Mark { kind: kind::LEAVE, label: 0, start: generator.at as u32, end: generator.at as u32 });
        list(format_args!(") "));
    } else if guide.stage == Stage::InHole && guide.depth < hole().depth as usize {
        (guide.stage, generator.at) = (Stage::AfterHole, generator.size.min(hole().end as usize));
    }
}

#[unsafe(no_mangle)]
extern "C" fn wayfuzz_gen_show(text: *const u8, size: usize) {
    if wants(mode::SHOW) && size > 0 {
        if !core::mem::replace(&mut GUIDE.get().has_value, true) {
            channel().choices.shown_bytes = 0;
        }
        // SAFETY: the caller has that many bytes there.
        show(unsafe { core::slice::from_raw_parts(text, size) });
    }
}

fn mark(mark: Mark) {
    let choices = &mut channel().choices;
    if let Some(place) = choices.marks.get_mut(choices.marked as usize).filter(|_| wants(mode::MARK)) {
        (*place, choices.marked) = (mark, choices.marked + 1);
    }
}

fn show(text: &[u8]) {
    let choices = &mut channel().choices;
    let room = choices.shown.get_mut(choices.shown_bytes as usize..).unwrap_or_default();
    let length = room.len().min(text.len());
    room[..length].copy_from_slice(&text[..length]);
    choices.shown_bytes += length as u32;
}

/// What stands for the value of a generator that shows none.
fn list(text: core::fmt::Arguments) {
    struct Shown;
    impl Write for Shown {
        fn write_str(&mut self, text: &str) -> core::fmt::Result {
            show(text.as_bytes());
            Ok(())
        }
    }
    if wants(mode::SHOW) && !GUIDE.get().has_value {
        let _ = Shown.write_fmt(text);
    }
}
