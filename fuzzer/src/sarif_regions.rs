//! Reads the places of the results in a SARIF log.
//!
//! A log may be hundreds of megabytes, so it is read in one pass, and no tree of it is built. A value of an unexpected
//! type is skipped like any other that is not needed.

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use std::sync::Arc;
use wayfuzz_stages::directed::{Region, Regions};

/// Returns the region of each location of each result, in the log's order.
pub fn parse(text: &str) -> serde_json::Result<Vec<Region>> {
    let mut reader = Reader::default();
    let mut json = serde_json::Deserializer::from_str(text);
    Value { at: At::Log, reader: &mut reader }.deserialize(&mut json)?;
    json.end()?;
    Ok(reader.regions.into_list())
}

/// A position in a log at which something is needed.
#[derive(Clone, Copy)]
enum At {
    Log,
    Runs,
    Run,
    Artifacts,
    Artifact,
    Results,
    Result,
    Locations,
    Location,
    PhysicalLocation,
    ArtifactLocation,
    Uri,
    Index,
    Region,
    StartLine,
    EndLine,
    EndColumn,
}

impl At {
    fn property(self, name: &str) -> Option<At> {
        Some(match (self, name) {
            (At::Log, "runs") => At::Runs,
            (At::Run, "artifacts") => At::Artifacts,
            (At::Run, "results") => At::Results,
            (At::Result, "locations") => At::Locations,
            (At::Location, "physicalLocation") => At::PhysicalLocation,
            (At::Artifact, "location") | (At::PhysicalLocation, "artifactLocation") => At::ArtifactLocation,
            (At::ArtifactLocation, "uri") => At::Uri,
            (At::ArtifactLocation, "index") => At::Index,
            (At::PhysicalLocation, "region") => At::Region,
            (At::Region, "startLine") => At::StartLine,
            (At::Region, "endLine") => At::EndLine,
            (At::Region, "endColumn") => At::EndColumn,
            _ => return None,
        })
    }

    fn element(self) -> Option<At> {
        match self {
            At::Runs => Some(At::Run),
            At::Artifacts => Some(At::Artifact),
            At::Results => Some(At::Result),
            At::Locations => Some(At::Location),
            _ => None,
        }
    }
}

/// What has been read of one location or artifact.
#[derive(Default)]
struct Place {
    file: Option<Arc<str>>,
    /// The file's index among the run's artifacts.
    index: Option<usize>,
    start_line: Option<u32>,
    end_line: Option<u32>,
    ends_before_its_last_line: bool,
}

#[derive(Default)]
struct Reader {
    regions: Regions,
    place: Place,
    /// The locations of the current run. They wait for its end, since its artifacts may come after them.
    locations: Vec<Place>,
    /// The index and the file of each of the current run's artifacts that names one, in order.
    artifacts: Vec<(usize, Arc<str>)>,
}

impl Reader {
    /// Takes in an element of an array, which has just been read.
    fn end_element(&mut self, at: At, index: usize) {
        let place = std::mem::take(&mut self.place);
        match at {
            At::Artifact => self.artifacts.extend(place.file.map(|file| (index, file))),
            At::Location if place.start_line.is_some() => self.locations.push(place),
            At::Run => self.end_run(),
            _ => {}
        }
    }

    fn end_run(&mut self) {
        let listed = |index: usize| {
            let found = self.artifacts.binary_search_by_key(&index, |(index, _)| *index).ok()?;
            Some(self.artifacts[found].1.clone())
        };
        for place in self.locations.drain(..) {
            let Some(file) = place.file.or_else(|| listed(place.index?)) else { continue };
            let Some(first) = place.start_line else { continue };
            let last = place.end_line.unwrap_or(first).saturating_sub(place.ends_before_its_last_line.into());
            self.regions.push(Region { file, first, last: last.max(first) });
        }
        self.artifacts.clear();
    }
}

/// Reads the JSON value at one position.
struct Value<'a> {
    at: At,
    reader: &'a mut Reader,
}

impl<'de> DeserializeSeed<'de> for Value<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Value<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut object: M) -> Result<(), M::Error> {
        while let Some(name) = object.next_key::<String>()? {
            match self.at.property(&name) {
                Some(at) => object.next_value_seed(Value { at, reader: self.reader })?,
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut array: S) -> Result<(), S::Error> {
        let Some(at) = self.at.element() else { return IgnoredAny.visit_seq(array).map(drop) };
        let mut index = 0;
        while array.next_element_seed(Value { at, reader: self.reader })?.is_some() {
            self.reader.end_element(at, index);
            index += 1;
        }
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        if let At::Uri = self.at {
            let path = percent_encoding::percent_decode_str(text.trim_start_matches("file://"));
            self.reader.place.file = Some(self.reader.regions.file(&path.decode_utf8_lossy()));
        }
        Ok(())
    }

    fn visit_u64<E>(self, number: u64) -> Result<(), E> {
        let place = &mut self.reader.place;
        match self.at {
            At::Index => place.index = number.try_into().ok(),
            At::StartLine => place.start_line = number.try_into().ok(),
            At::EndLine => place.end_line = Some(number.try_into().unwrap_or(u32::MAX)),
            // The column is that of the first character after the region.
            At::EndColumn => place.ends_before_its_last_line = number == 1,
            _ => {}
        }
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    fn lines(log: &str) -> Vec<String> {
        parse(log).unwrap().iter().map(Region::to_string).collect()
    }

    #[test]
    fn artifacts_may_follow_the_results_and_each_run_has_its_own() {
        let results = r#""results": [{"locations": [{"physicalLocation": {"artifactLocation": {"index": 1}, "region": {"startLine": 2}}}]}]"#;
        let artifacts = |name| format!(r#""artifacts": [{{}}, {{"location": {{"uri": "{name}"}}}}]"#);
        let (a, b) = (artifacts("a.c"), artifacts("b%20.c"));
        let log = format!(r#"{{"runs": [{{{results}, {a}}}, {{{results}}}, {{{b}, {results}}}]}}"#);
        assert_eq!(lines(&log), ["a.c:2", "b .c:2"]);
    }

    proptest! {
        #![proptest_config(wayfuzz_core::testing::seeded())]

        #[test]
        fn a_region_is_read_whatever_stands_beside_it(first in 1..9u32, end in 0..9u32, column in 1..3u32, odd in 0..7usize) {
            let odd = &json!([null, true, -1, 0.5, "3", [[{}]], {"uri": "x.c"}])[odd];
            let location = |region| json!({"physicalLocation": {"artifactLocation": {"uri": "a.c", "index": odd}, "region": region}});
            let whole = location(json!({"startLine": first, "endLine": end, "endColumn": column}));
            let locations = json!([odd, location(odd.clone()), location(json!({"startLine": odd})), whole]);
            let log = json!({"runs": [odd, {"artifacts": odd, "results": [odd, {"locations": odd}, {"locations": locations}]}]});
            let last = if column == 1 { end.saturating_sub(1) } else { end }.max(first);
            prop_assert_eq!(parse(&log.to_string()).unwrap(), [Region { file: "a.c".into(), first, last }]);
        }
    }
}
