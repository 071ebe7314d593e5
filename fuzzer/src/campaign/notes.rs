//! Describes growth that a limit in the target's code ends. It is a note to the user, and no finding.

use crate::text::abbreviated;
use wayfuzz_core::growth::{LimitedGrowth, Resource};

/// The size for which a linear cost is worked out.
const QUOTED_BYTES: f64 = 1e6;

/// What grows, where the limit is, and what the worst case costs.
pub fn sentence(note: &LimitedGrowth) -> String {
    let LimitedGrowth { resource, location, limit, worst, .. } = note;
    let cost = |scale: f64| match resource {
        Resource::Time => format!("{:.3} s on this instrumented build", scale * worst.seconds),
        Resource::Memory | Resource::Stack => abbreviated(scale * worst.count as f64, "B"),
        Resource::Declared(name) => format!("{:.0} of {name}", scale * worst.count as f64),
    };
    let limit = limit
        .as_ref()
        .map_or("a limit in that loop".to_owned(), |at| format!("a limit at {}", at.abbreviated()));
    let size = abbreviated(worst.bytes as f64, "B");
    let worst_case = if note.is_linear_beyond {
        format!(
            "from there it is linear, and at worst 1 MB would take {}",
            cost(QUOTED_BYTES / worst.bytes.max(1) as f64)
        )
    } else {
        format!("the worst case is {size}, which takes {}", cost(1.0))
    };
    format!(
        "{} grows faster than the input at {}, until {limit}; {worst_case}",
        resource.name(),
        location.abbreviated()
    )
}

/// The lines for some notes, if there are any.
pub fn lines(notes: &[LimitedGrowth]) -> Option<String> {
    let lines = notes.iter().map(|note| format!("note: {}\n  pattern   {}", sentence(note), note.pattern));
    (!notes.is_empty()).then(|| Vec::from_iter(lines).join("\n"))
}
