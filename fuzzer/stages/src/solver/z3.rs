//! Talks to the program `z3`, which is started at the first query and kept for the next.

use anyhow::{Context, Result, anyhow};
use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant};

const MISSING: &str = "the domain solve needs the program z3: install it with `apt-get install z3`";
const MOST_MEMORY_MB: u32 = 1024;
/// Z3 counts its steps, and does about so many in a second. A limit on those keeps a seeded search repeatable.
const STEPS_PER_SECOND: f64 = 4e6;
/// It is killed once a query has taken this many times its limit, and this long.
const OVERTIME_FACTOR: u32 = 2;
const GRACE: Duration = Duration::from_secs(1);
/// What a query is counted to take, besides its steps.
const OVERHEAD: Duration = Duration::from_millis(2);
/// How often it looks whether the search has ended.
const TICK: Duration = Duration::from_millis(50);
const END_MARK: &str = "end of answer";

/// What Z3 says of a query.
#[derive(Debug, PartialEq)]
pub enum Answer {
    /// These values at these offsets meet it.
    Bytes(Vec<(u32, u8)>),
    Impossible,
    /// It ran out of time or memory.
    Unknown,
}

/// Z3's name and version, or else what to do about its absence.
pub fn version() -> Result<String> {
    let output = Command::new("z3").arg("--version").output().map_err(|_| anyhow!(MISSING))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

#[derive(Default)]
pub struct Z3(Option<Process>);

struct Process {
    child: Child,
    lines: Receiver<String>,
    /// Z3's count of steps, which goes on from query to query.
    steps: u64,
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Process {
    fn start() -> Result<Process> {
        let mut command = Command::new("z3");
        command.args(["-in", &format!("-memory:{MOST_MEMORY_MB}")]);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .context(MISSING)?;
        let output = BufReader::new(child.stdout.take().context(MISSING)?);
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Process { child, lines, steps: 0 })
    }

    /// Returns what it prints, or `None` if it has died or is still busy when `gives_up` says so.
    fn ask(&mut self, commands: &str, gives_up: impl Fn() -> bool) -> Option<String> {
        self.child.stdin.as_mut()?.write_all(format!("{commands}(echo \"{END_MARK}\")\n").as_bytes()).ok()?;
        let mut printed = String::new();
        loop {
            match self.lines.recv_timeout(TICK) {
                Ok(line) if line.contains(END_MARK) => return Some(printed),
                Ok(line) => printed += &(line + "\n"),
                Err(RecvTimeoutError::Timeout) if !gives_up() => {}
                Err(_) => return None,
            }
        }
    }
}

impl Z3 {
    /// Runs the commands of a query, and reads the bytes at some offsets. Returns the answer, and the time that it is counted to have taken.
    pub fn solve(
        &mut self,
        formula: &str,
        bytes: &BTreeSet<u32>,
        limit: Duration,
        is_stopped: impl Fn() -> bool,
    ) -> Result<(Answer, Duration)> {
        let mut process = self.0.take().map_or_else(Process::start, Ok)?;
        let most_steps = (STEPS_PER_SECOND * limit.as_secs_f64()) as u64;
        let names = String::from_iter(bytes.iter().map(|offset| format!(" b{offset}")));
        let commands = format!(
            "(push)(set-option :rlimit {most_steps}){formula}(set-option :rlimit 0)(get-info :rlimit)(get-value ({names}))(pop)"
        );
        let deadline = Instant::now() + OVERTIME_FACTOR * limit + GRACE;
        let Some(printed) = process.ask(&commands, || is_stopped() || Instant::now() > deadline) else {
            return Ok((Answer::Unknown, limit));
        };
        let (answer, steps) = parse(&printed);
        let taken = steps.saturating_sub(std::mem::replace(&mut process.steps, steps));
        self.0 = Some(process);
        Ok((answer, OVERHEAD + Duration::from_secs_f64(taken as f64 / STEPS_PER_SECOND).min(limit)))
    }
}

/// Reads the answer and the count of steps. After an error in the formula, the first word is not the answer.
fn parse(printed: &str) -> (Answer, u64) {
    let words = Vec::from_iter(printed.split(['(', ')', ' ', '\n', '\r']).filter(|word| !word.is_empty()));
    let steps = words.windows(2).find(|pair| pair[0] == ":rlimit").and_then(|pair| pair[1].parse().ok());
    let byte = |pair: &[&str]| {
        let value =
            pair[1].strip_prefix("#x").map_or_else(|| pair[1].parse(), |hex| u8::from_str_radix(hex, 16));
        Some((pair[0].strip_prefix('b')?.parse().ok()?, value.ok()?))
    };
    let answer = match words.first() {
        Some(&"sat") => Answer::Bytes(words.windows(2).filter_map(byte).collect()),
        Some(&"unsat") => Answer::Impossible,
        _ => Answer::Unknown,
    };
    (answer, steps.unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;
    use wayfuzz_core::mutate::Random;

    #[test]
    fn any_model_is_read_back() {
        let random = &mut Random::new(1);
        for _ in 0..100 {
            let bytes =
                Vec::from_iter((0..random.below(9)).map(|_| (random.bits() as u32, random.bits() as u8)));
            let model = String::from_iter(
                bytes.iter().map(|(offset, value)| format!("(b{offset} #x{value:02x})\n ")),
            );
            assert_eq!(parse(&format!("sat\n(:rlimit 12)\n({model})\n")), (Answer::Bytes(bytes), 12));
        }
        assert_eq!(parse("(error \"line 1\")\nsat\n((b1 #x00))").0, Answer::Unknown);
    }

    #[test]
    fn a_query_ends_at_its_limit_and_the_next_is_answered() {
        let mut z3 = Z3::default();
        let mut solve = |formula: &str| {
            let formula = format!(
                "(declare-const b3 (_ BitVec 8)){formula}(check-sat-using (then simplify bit-blast sat))"
            );
            z3.solve(&formula, &[3].into(), Duration::from_millis(20), || false).unwrap().0
        };
        let factors = "(declare-const x (_ BitVec 64))(declare-const y (_ BitVec 64))
            (assert (= (bvmul ((_ zero_extend 64) x) ((_ zero_extend 64) y)) (_ bv170141183460469231731687303715884105727 128)))";
        assert_eq!(solve(factors), Answer::Unknown);
        assert_eq!(solve("(assert (= (bvmul b3 #x03) #x01))"), Answer::Bytes(vec![(3, 171)]));
        assert_eq!(solve("(assert (= (bvmul b3 #x02) #x01))"), Answer::Impossible);
    }
}
