//! The format of `-merge_control_file`: a header, and then a line for each input that a merge has run.
//!
//! A line is added with one write, and counts only if it is whole. So the file may be cut off anywhere.

use wayfuzz_protocol::channel::Report;

/// What a merge has learned of an input.
#[derive(Clone, Debug, PartialEq)]
pub enum Record {
    /// It moved some key, and this is all that it wrote, as pairs of key and value.
    Wrote(Vec<(u32, u64)>),
    /// It moved no key that the inputs on earlier lines had not.
    Covered,
    /// It failed, or the harness rejected it.
    Unusable,
    /// What it wrote means nothing to another merge, which has to run it again.
    Unrecorded,
}

impl Record {
    /// The record of an input that left these reports.
    pub fn of(reports: &[Report]) -> Record {
        Record::Wrote(reports.iter().map(|report| (report.key, report.value)).collect())
    }
}

/// The first line. `identity` is a hash of the build and the flags that the records hold for.
pub fn header(identity: u64) -> String {
    format!("wayfuzz merge 1 {identity:016x}\n")
}

/// The line for the input with a name, which is its hash.
pub fn line(name: &str, record: &Record) -> String {
    let words = match record {
        Record::Wrote(writes) => writes
            .iter()
            .fold("WROTE".to_owned(), |words, (key, value)| words + &format!(" {key:x}:{value:x}")),
        Record::Covered => "COVERED".into(),
        Record::Unusable => "UNUSABLE".into(),
        Record::Unrecorded => "UNRECORDED".into(),
    };
    format!("{name} {words}\n")
}

/// The name and record on each line before the first that is damaged. It is `None` if the header is another.
pub fn parse(bytes: &[u8], identity: u64) -> Option<Vec<(String, Record)>> {
    let lines = bytes.strip_prefix(header(identity).as_bytes())?.split_inclusive(|&byte| byte == b'\n');
    Some(lines.map_while(|line| parse_line(str::from_utf8(line).ok()?.strip_suffix('\n')?)).collect())
}

fn parse_line(line: &str) -> Option<(String, Record)> {
    let write = |word: &str| {
        let (key, value) = word.split_once(':')?;
        u32::from_str_radix(key, 16).ok().zip(u64::from_str_radix(value, 16).ok())
    };
    let mut words = line.split(' ');
    let name = words.next()?.to_owned();
    let record = match words.next()? {
        "WROTE" => Record::Wrote(words.map(write).collect::<Option<_>>()?),
        "COVERED" => Record::Covered,
        "UNUSABLE" => Record::Unusable,
        "UNRECORDED" => Record::Unrecorded,
        _ => return None,
    };
    Some((name, record))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn record() -> impl Strategy<Value = Record> {
        let wrote = vec(any::<(u32, u64)>(), 0..4).prop_map(Record::Wrote);
        prop_oneof![wrote, Just(Record::Covered), Just(Record::Unusable), Just(Record::Unrecorded)]
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn a_file_that_is_cut_anywhere_gives_its_whole_lines(
            records in vec(("[0-9a-f]{40}", record()), 0..6),
            cut: proptest::sample::Index,
        ) {
            let lines: String = records.iter().map(|(name, record)| line(name, record)).collect();
            let kept = &lines[..cut.index(lines.len() + 1)];
            let file = header(7) + kept;
            prop_assert_eq!(&parse(file.as_bytes(), 7).unwrap(), &records[..kept.matches('\n').count()]);
            prop_assert_eq!(parse(file.as_bytes(), 8), None);
        }
    }
}
