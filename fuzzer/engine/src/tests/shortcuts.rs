use crate::Context;
use crate::testing::run_script;
use wayfuzz_exec::fake::{Fake, FakeMap, crash_at, line};
use wayfuzz_exec::{Batch, Failure, Outcome, RunOptions, Stack};
use wayfuzz_protocol::reducer::Reducer;

/// In a new process, any input but the empty one uses a local after its function has returned.
fn target() -> Fake {
    Fake::new([FakeMap::Sites("coverage", "edges", Reducer::LogBucket, 1)], |run| {
        let (stack, note) = (Stack::Frames(vec![line(2)]), Some("# asan=stack-use-after-return".into()));
        if run.input.is_empty() {
            Ok(())
        } else {
            Err(Failure::Crash { status: 0, cause: 0, stack, message: None, note })
        }
    })
}

/// Confirms another crash, which `doubt` has given a reason to run again.
fn confirm_crash(context: &mut Context, doubt: fn(&mut Outcome)) {
    let mut outcome = Outcome::default();
    (outcome.ran, outcome.failure) = (1, Some(crash_at(1)));
    doubt(&mut outcome);
    let (executor, triage) = (context.executor.as_mut(), context.shared.triage());
    context.shortcuts.confirm(outcome, &Batch::of(b"x"), &RunOptions::default(), executor, triage).unwrap();
}

fn skips_fake_stack(context: &mut Context) -> bool {
    let mut options = RunOptions::default();
    context.shortcuts.allow_real_stack(&mut options);
    options.skips_fake_stack
}

#[test]
fn a_use_after_return_that_only_the_rerun_shows_turns_the_fake_stack_on() {
    run_script(target().launcher(), |context| {
        assert!(skips_fake_stack(context));
        confirm_crash(context, |outcome| outcome.took_a_shortcut = true);
        assert!(!skips_fake_stack(context));
    });
}

#[test]
fn the_process_of_a_rerun_has_survived_no_crash() {
    run_script(target().launcher(), |context| {
        confirm_crash(context, |outcome| outcome.follows_a_crash = true);
        assert!(!context.shortcuts.is_after_a_crash());
    });
}
