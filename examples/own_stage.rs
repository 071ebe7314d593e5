//! A fuzzer with a stage of its own: AFL's deterministic stage, cut down to trying every value of each byte.
//!
//! Run it on a program that wayfuzz-cc built: `cargo run --release --example own_stage -- PROGRAM`

use wayfuzz::{Batch, Context, EvaluateOptions, Event, Fuzzer, Havoc, Lane, Result, Search, Stage, Waypoint};

/// The bytes of each new waypoint that have yet to be tried, as the input and an offset in it.
#[derive(Default)]
struct EveryByte {
    pending: Vec<(Vec<u8>, usize)>,
}

impl Stage for EveryByte {
    fn on_waypoint(&mut self, waypoint: &Waypoint) {
        let input = &waypoint.input;
        // The offset after the last byte tries one more, so that inputs can grow.
        self.pending.extend((0..=input.len()).map(|offset| (input.to_vec(), offset)));
    }

    fn lane(&self, _: &Context) -> Lane {
        // While it has work, it gets four seconds for each second of havoc.
        Lane::new(4.0)
    }

    fn has_work(&self, _: &Context) -> bool {
        !self.pending.is_empty()
    }

    fn take_turn(&mut self, context: &mut Context) -> Result<()> {
        let Some((mut input, offset)) = self.pending.pop() else { return Ok(()) };
        if offset >= context.max_len() {
            return Ok(());
        }
        input.resize(input.len().max(offset + 1), 0);
        let mut batch = Batch::default();
        for value in 0..=u8::MAX {
            input[offset] = value;
            batch.push(&input);
        }
        // This keeps the new waypoints and triages the crashes, so nothing is left to check.
        context.evaluate(&mut batch, EvaluateOptions::default())?;
        Ok(())
    }
}

/// An observer can be a plain function.
fn print_findings(event: &Event, _: &Search) -> Result<()> {
    if let Event::Finding(finding) = event {
        println!("{}: {}, on \"{}\"", finding.location, finding.summary, finding.input().escape_ascii());
    }
    Ok(())
}

fn main() -> Result<()> {
    let search = Fuzzer::for_program(std::env::args_os().skip(1))?
        .stage(EveryByte::default)
        .stage(Havoc::default)
        .random_seed(1)
        .runs(20_000)
        .stop_on_finding()
        .run(&mut [&mut print_findings])?;
    let figures = search.snapshot();
    println!("{} runs, {} edges, {} findings", figures.runs, figures.edges, search.findings().len());
    Ok(())
}
