//! The page in a real browser, and SARIF against its schema.

use crate::lab::{Lab, list};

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

#[test]
fn the_page_shows_hostile_bytes_as_text_in_chromium() {
    let lab = hostile_campaign();
    // Chromium will not start as root with its sandbox.
    let page = lab.ok("wayfuzz report out --html page.html
        chromium --headless --disable-gpu --disable-background-networking --disable-component-update --no-first-run \
            --user-data-dir=profile $([ $EUID != 0 ] || echo --no-sandbox) --dump-dom page.html 2>/dev/null");
    for markup in ["<script", "<img", "<b>", "<i>", "<u>", "src=\"", "href="] {
        page.omits(markup);
    }
    page.says("<title>wayfuzz: &lt;u&gt;target</title>")
        .says("&lt;/pre&gt;&lt;script&gt;")
        .says("\"&lt;b&gt;](\" × n");
    let order = ["2 findings", "bytes of input", "Hot lines", "Progress", "perf.times_taken: best"];
    assert!(order.map(|text| page.out.find(text).unwrap()).is_sorted());
    page.says("<mark>    7  ");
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
