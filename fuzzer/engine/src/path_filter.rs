//! Chooses the inputs that are also run in the sanitized builds, by the paths that they take, as SAND does.

/// The number of paths that are remembered. One that is forgotten is only chosen again.
const REMEMBERED_PATHS: usize = 1 << 22;
/// New paths are chosen for at most one run in this many. In a parser, most mutants may take one.
const RUNS_PER_NEW_PATH: usize = 3;
/// What a search may choose at once, after a time with few new paths.
const MOST_SAVED_RUNS: usize = 4096 * RUNS_PER_NEW_PATH;
/// One run in this many is chosen whatever its path, since a length or an index can be wrong on a known one.
const SAMPLE_ONE_IN: usize = 16;

/// The paths that one worker's sanitized builds have run.
pub struct PathFilter {
    /// The low bits of a path's hash choose a slot, which has the high bits.
    seen: Vec<u32>,
    /// The runs for which no new path has been chosen yet.
    saved_runs: usize,
    runs: usize,
}

impl Default for PathFilter {
    fn default() -> PathFilter {
        PathFilter { seen: vec![0; REMEMBERED_PATHS], saved_runs: MOST_SAVED_RUNS, runs: 0 }
    }
}

impl PathFilter {
    /// Returns the indexes to choose among so many runs, in any order. `paths` has indexes and the hashes of their paths.
    pub fn choose(&mut self, runs: usize, paths: &[(usize, u64)]) -> Vec<usize> {
        let mut chosen =
            Vec::from_iter((0..runs).filter(|index| (self.runs + index).is_multiple_of(SAMPLE_ONE_IN)));
        self.runs += runs;
        self.saved_runs = MOST_SAVED_RUNS.min(self.saved_runs + runs);
        for &(index, hash) in paths {
            let (slot, mark) = (&mut self.seen[hash as usize % REMEMBERED_PATHS], (hash >> u32::BITS) as u32);
            if *slot != mark && self.saved_runs >= RUNS_PER_NEW_PATH {
                *slot = mark;
                self.saved_runs -= RUNS_PER_NEW_PATH;
                chosen.push(index);
            }
        }
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(number: usize) -> u64 {
        (number as u64 + 1) * 0x1_0000_0001
    }

    #[test]
    fn a_path_is_chosen_once_and_a_known_one_now_and_then() {
        let mut filter = PathFilter::default();
        let paths = Vec::from_iter((0..20).map(|index| (index, path(usize::from(index >= 5)))));
        assert_eq!(filter.choose(20, &paths), [0, 16, 0, 5]);
        assert_eq!(filter.choose(20, &paths), [12]);
    }

    #[test]
    fn a_new_path_that_there_was_no_time_for_is_chosen_when_it_comes_again() {
        let mut filter = PathFilter::default();
        let paths = Vec::from_iter((0..30_000).map(|index| (index, path(index))));
        assert!(!filter.choose(30_000, &paths).contains(&29_999));
        assert!(filter.choose(9, &[(1, path(29_999))]).contains(&1));
    }
}
