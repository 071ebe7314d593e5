//! The pages in a real browser, and SARIF against its schema.

use crate::lab::{Lab, Run, list};

const HOSTILE: &str = "</pre><script>document.title='run'</script><img src=x onerror=alert(1)>{0}[a](1)";

/// A crash and a quadratic, with markup in the input, the pattern, the source and the paths.
fn hostile_campaign() -> Lab {
    let lab = Lab::new();
    let source = format!(
        "#include <stdlib.h>\n#include <string.h>\n// {HOSTILE}
        int LLVMFuzzerTestOneInput(const char *data, size_t size) {{
        if (size > 20 && !memcmp(data, \"</pre><script>\", 14)) abort();
        for (size_t i = 0; i + 5 < size; i++) if (!memcmp(data + i, \"<b>](\", 5))
            for (volatile size_t j = 0; j < i; j++) {{}}
        return 0; }}"
    );
    lab.write("src/<i>é #1.c", source).write("seeds/a", HOSTILE).write("seeds/b", "<b>](".repeat(99));
    lab.ok("git init -q; wayfuzz-cc -O1 --domains=perf src/*.c -o '<u>target'");
    lab.exits(1, "wayfuzz grow out seeds --seed 1 --runs 1 --time 300 -- './<u>target'").says("2 findings");
    lab
}

/// The page as Chromium has built it. It has none of the hostile markup, and its links lead to files beside it.
#[track_caller]
fn in_chromium(lab: &Lab, path: &str) -> Run {
    // Chromium will not start as root with its sandbox.
    let page = lab.ok(&format!(
        "chromium --headless --disable-gpu --disable-background-networking --disable-component-update --no-first-run \
            --user-data-dir=profile $([ $EUID != 0 ] || echo --no-sandbox) --dump-dom {path} 2>/dev/null"
    ));
    for markup in ["<script", "<img", "<b>](", "<i>", "<u>", "src=\"", "<link", "url("] {
        page.omits(markup);
    }
    for address in page.out.split("href=\"").skip(1).map(|rest| rest.split(['"', '#']).next().unwrap()) {
        assert!(lab.path(path).with_file_name(address).is_file(), "{address} in {path}");
    }
    page
}

#[test]
fn the_pages_show_hostile_bytes_as_text_in_chromium() {
    let lab = hostile_campaign();
    lab.ok("wayfuzz report out --html page.html");
    in_chromium(&lab, "page-cover/index.html").says("&lt;i&gt;é #1.c</a>");
    let source = in_chromium(&lab, "page-cover/sources/0-0.html");
    source
        .says("// &lt;/pre&gt;&lt;script&gt;")
        .says("<tr id=\"L7\" class=\"reached\">")
        .says(">perf.times_taken ");
    let page = in_chromium(&lab, "page.html");
    page.says("href=\"page-cover/index.html\"").says("href=\"page-cover/sources/0-0.html#L7\"");
    page.says("<title>wayfuzz: &lt;u&gt;target</title>")
        .says("&lt;/pre&gt;&lt;script&gt;")
        .says("\"&lt;b&gt;](\" × n");
    let order =
        ["2 findings", "bytes of input", "Blockers", "Hot lines", "Progress", "perf.times_taken: best"];
    assert!(order.map(|text| page.out.find(text).unwrap()).is_sorted());
    page.says("<mark>    7  ");
}

#[test]
fn a_line_links_to_an_input_that_runs_it_and_to_those_with_its_records() {
    let lab = Lab::with_target(
        "--domains=cmp,mem",
        "HARNESS {\n if (size > 0 && data[0] == 'a')\n KEEP(malloc(size * 1000));\n if (size > 99)\n abort();\n return 0; }",
    );
    lab.write("in/1", "b").write("in/2", "ab").write("in/3", "abcd");
    let page = lab.ok("wayfuzz cover in --html pages -- ./target > log; cat pages/sources/0-0.html");
    let row =
        |line: u32| page.out.lines().find(|row| row.starts_with(&format!("<tr id=\"L{line}\""))).unwrap();
    let linked = |rest: &str| lab.ok(&format!("cat pages/sources/{}", rest.split('"').next().unwrap())).out;
    assert_eq!(Vec::from_iter(row(3).split("href=\"").skip(1).take(2).map(linked)), ["ab", "abcd"]);
    assert!(row(3).contains(">mem.largest_request 4,000<") && row(5).contains("missed"), "{}", row(3));
    page.omits("has changed since");
    lab.ok("sed -i 1d target.c; wayfuzz cover in --html pages -- ./target; cat pages/sources/0-0.html")
        .says("has changed since it was compiled");
}

#[test]
fn a_report_is_written_without_coverage_if_the_target_is_gone_or_is_not_to_run() {
    let lab = Lab::with_target("", "HARNESS { return 0; }");
    lab.fuzz("--runs 100");
    lab.ok("wayfuzz report out --no-cover; test ! -e out/report-cover; cat out/report.html").omits("href=");
    lab.ok("mv target moved; wayfuzz report out; test ! -e out/report-cover")
        .says("name a build of it after `--`");
    lab.ok("wayfuzz report out -- ./moved; test -s out/report-cover/index.html");
}

#[test]
fn sarif_validates_and_has_what_code_scanning_needs() {
    let lab = hostile_campaign();
    lab.ok(". \"$REPO/bench/targets/sources.sh\"; cp \"$(from_crate serde-sarif 0.8.0)/src/schema.json\" .
        cd src; wayfuzz report ../out --sarif ../out.sarif; cd ..
        /usr/bin/python3 -m jsonschema --instance out.sarif schema.json");
    let run = &lab.ok("cat out.sarif").json()["runs"][0];
    assert_eq!(list(&run["results"]).len(), 2);
    for result in list(&run["results"]) {
        let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
        assert!(
            rule["id"] == result["ruleId"]
                && ["shortDescription", "fullDescription", "help"]
                    .iter()
                    .all(|name| rule[name]["text"].is_string())
        );
        let place = &result["locations"][0]["physicalLocation"];
        assert_eq!(place["artifactLocation"]["uri"], "src/%3Ci%3E%C3%A9%20%231.c");
        assert!(place["region"]["startLine"].as_u64() >= Some(5));
        let id = result["properties"]["id"].as_str().unwrap();
        assert_eq!(result["partialFingerprints"], serde_json::json!({"wayfuzzFindingId/v1": id}));
        assert!(!result["message"]["text"].as_str().unwrap().contains("]("));
    }
}
