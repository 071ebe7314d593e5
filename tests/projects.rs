//! Real projects build with their own build systems, pass their own tests, and are fuzzed. `make test-projects`

use crate::lab::{Lab, list};

/// `build` leaves the archive and the shared library that are named. `harness` calls into `file`.
fn builds_passes_and_fuzzes(package: &str, build: &str, libraries: [&str; 2], harness: &str, file: &str) {
    let lab = Lab::new();
    lab.source("harness.cpp", harness).ok(&format!(
        ". \"$REPO/bench/targets/sources.sh\"; export CC=wayfuzz-cc CXX=wayfuzz-c++ WAYPOINTS=cmp,mem
        # libtool does not work in a path that has a space.
        project=$(mktemp -d); cp -r \"$(from_debian {package})/.\" \"$project\"; (cd \"$project\"; {build}); mv \"$project\" project"
    ));
    for library in libraries {
        let folder = library.rsplit_once('/').unwrap().0;
        lab.ok(&format!(
            "rm -rf out; wayfuzz-c++ -fsanitize=fuzzer -Iproject -Iproject/include harness.cpp project/{library} -Wl,-rpath,\"$PWD/project/{folder}\" -o target"
        ));
        let shown = lab.fuzz("--runs 20000");
        for name in ["edges", "largest_request"] {
            let map = list(&shown["maps"]).iter().find(|map| map["name"] == name).unwrap();
            let in_file = list(&map["records"])
                .iter()
                .filter(|record| record["location"]["file"].as_str().unwrap().ends_with(file));
            assert!(in_file.count() >= if name == "edges" { 50 } else { 1 }, "{library} {name}");
        }
    }
}

#[test]
#[ignore = "slow: make test-projects"]
fn autoconf_and_libtool() {
    builds_passes_and_fuzzes(
        "libyaml",
        "autoreconf -fi; ./configure; make check",
        ["src/.libs/libyaml.a", "src/.libs/libyaml.so"],
        "#include <yaml.h>\nHARNESS { yaml_parser_t parser; yaml_document_t document; yaml_parser_initialize(&parser);
        yaml_parser_set_input_string(&parser, data, size); if (yaml_parser_load(&parser, &document)) yaml_document_delete(&document);
        yaml_parser_delete(&parser); return 0; }",
        "scanner.c",
    );
}

#[test]
#[ignore = "slow: make test-projects"]
fn cmake() {
    builds_passes_and_fuzzes(
        "tinyxml2",
        "for shared in ON OFF; do cmake -B $shared -DBUILD_SHARED_LIBS=$shared -DCMAKE_BUILD_TYPE=RelWithDebInfo; cmake --build $shared
        ctest --test-dir $shared --no-tests=error; done",
        ["OFF/libtinyxml2.a", "ON/libtinyxml2.so"],
        "#include <tinyxml2.h>\nHARNESS { tinyxml2::XMLDocument().Parse((const char *)data, size); return 0; }",
        "tinyxml2.cpp",
    );
}

#[test]
#[ignore = "slow: make test-projects"]
fn meson() {
    builds_passes_and_fuzzes(
        "libjsoncpp",
        "meson setup built -Ddefault_library=both; meson compile -C built; meson test -C built | grep 'Ok: *[1-9]'; test ${PIPESTATUS[0]} = 0",
        ["built/libjsoncpp.a", "built/libjsoncpp.so"],
        "#include <json/json.h>\nHARNESS { Json::Value value; const char *text = (const char *)data;
        try { Json::Reader().parse(text, text + size, value); } catch (const Json::Exception &) {} return 0; }",
        "json_reader.cpp",
    );
}
