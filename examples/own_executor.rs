//! A fuzzer with an executor of its own, whose target is a small stack machine in this very file.
//!
//! Run it with `cargo run --release --example own_executor`

use wayfuzz::{Batch, Executor, Failure, Fuzzer, Havoc, Launch, Location, MapHandle, Outcome};
use wayfuzz::{Reducer, Result, RunOptions, RunValues};

const INSTRUCTIONS: &[u8] = b"1d+x";
const STACK_SLOTS: usize = 40;

struct Machine {
    launch: Launch,
    /// How often each instruction ran.
    coverage: MapHandle,
    /// The deepest that the stack has been. This is the goal.
    depth: MapHandle,
}

impl Machine {
    fn start(launch: Launch) -> Result<Box<dyn Executor>> {
        let coverage =
            launch.declare_map("coverage", "instructions", Reducer::LogBucket, INSTRUCTIONS.len())?;
        let depth = launch.declare_map("depth", "deepest", Reducer::Max, 1)?;
        Ok(Box::new(Machine { launch, coverage, depth }))
    }

    /// Runs one input as a program, up to the first byte that is no instruction.
    fn interpret(&self, program: &[u8], values: &mut RunValues) -> Result<(), Failure> {
        let mut stack: Vec<u8> = Vec::new();
        let mut deepest = 0;
        for byte in program {
            let Some(instruction) = INSTRUCTIONS.iter().position(|known| known == byte) else { break };
            values.add(self.coverage, instruction, 1);
            match (byte, &stack[..]) {
                (b'1', _) => stack.push(1),
                (b'd', &[.., top]) => stack.push(top),
                (b'+', &[.., a, b]) => drop(stack.splice(stack.len() - 2.., [a.wrapping_add(b)])),
                (b'x', [_, ..]) => drop(stack.pop()),
                _ => break,
            }
            if stack.len() > STACK_SLOTS {
                let place = Location { file: file!().into(), line: line!(), function: "interpret".into() };
                return Err(Failure::crash("the machine's stack overflowed", vec![place]));
            }
            deepest = deepest.max(stack.len());
        }
        values.set(self.depth, 0, deepest as u64);
        Ok(())
    }
}

impl Executor for Machine {
    fn run(&mut self, batch: &mut Batch, options: &RunOptions) -> Result<Outcome> {
        Ok(self.launch.run_each(batch, options, |input, values| self.interpret(input, values)))
    }
}

fn main() -> Result<()> {
    let search = Fuzzer::for_executor(Machine::start)?
        .stage(Havoc::default)
        .random_seed(1)
        .runs(200_000)
        .stop_on_finding()
        .run(&mut [])?;
    for finding in search.findings() {
        println!("{}: {}, on \"{}\"", finding.location, finding.summary, finding.input().escape_ascii());
    }
    let figures = search.snapshot();
    println!("{} runs, deepest stack {}", figures.runs, figures.best("depth", "deepest").unwrap_or(0));
    Ok(())
}
