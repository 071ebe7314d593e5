use crate::testing::{evaluate, finding_lines, run_script};
use crate::{Context, Fuzzer, Mutants, Stage};
use anyhow::Result;
use wayfuzz_core::location::Location;
use wayfuzz_core::turn::Turn;
use wayfuzz_exec::fake::{Fake, line};
use wayfuzz_exec::{Failure, Launcher};

/// A digit hangs at that line, in a function of its own. `?` hangs only after another run.
fn target() -> Launcher {
    let hang_at =
        |number| Failure::hang(vec![Location { function: format!("loop_{number}"), ..line(number) }]);
    let fake = Fake::new([], move |run| match run.input {
        [digit @ b'1'..=b'9'] => Err(hang_at((digit - b'0').into())),
        b"?" if run.earlier_runs > 0 => Err(hang_at(10)),
        _ => Ok(()),
    });
    fake.launcher()
}

#[test]
fn a_replay_that_the_search_ends_before_is_counted() {
    let search = run_script(target(), |context| drop(evaluate(context, ["1", "2", "1"])));
    assert_eq!((finding_lines(&search), search.snapshot().unreplayed_runs), (vec![1], 1));
}

#[test]
fn no_replay_is_put_off_until_a_hang_has_been_shown() {
    let search = run_script(target(), |context| drop(evaluate(context, ["", "?", "2"])));
    assert_eq!((finding_lines(&search), search.snapshot().unreplayed_runs), (vec![10, 2], 0));
}

/// A stage whose mutants are the digits from 1 on, one in each turn.
#[derive(Default)]
struct Digits(u8);

impl Stage for Digits {
    fn mutate(&mut self, _: &Turn, mutants: &mut Mutants, _: &mut Context) -> Result<()> {
        self.0 += 1;
        mutants.push(&[b'0' + self.0]);
        Ok(())
    }
}

#[test]
fn a_search_that_ends_by_its_runs_makes_every_replay() {
    let search = Fuzzer::new(target()).stage(Digits::default).runs(5).run(&mut []).unwrap();
    assert_eq!((finding_lines(&search), search.snapshot().unreplayed_runs), (vec![1, 2, 3, 4], 0));
}
