//! Syncing with a small S3 server that can be told to refuse. `services` has the test with a real one.

use crate::sync;

/// The start of a script, which then has a server that was given these arguments, and the function `node`.
fn with_server(scheme: &str, arguments: &str) -> String {
    format!(
        r#"unset ${{!AWS_@}} ${{!SSL_CERT_@}} {{http,https,all}}_proxy {{HTTP,HTTPS,ALL}}_PROXY; rm -f port
        python3 "$REPO/tests/fixtures/bucket.py" {arguments} &>server.log & server=$!
        trap 'kill $server' EXIT
        until [ -s port ]; do kill -0 $server; sleep 0.05; done
        export AWS_ACCESS_KEY_ID=key-1 AWS_SECRET_ACCESS_KEY=hush AWS_ENDPOINT_URL={scheme}://127.0.0.1:$(cat port)
        node() {{ wayfuzz run --sync s3://bucket/store -o "$@" -- ./target; }}
        "#
    )
}

#[test]
fn a_busy_bucket_is_waited_for_and_one_that_refuses_is_an_error() {
    let lab = sync::lab("");
    let server = with_server("http", "");
    for refusal in ["429 TooManyRequests", "503 SlowDown", "408 Timeout", "400 RequestTimeout"] {
        lab.ok(&format!("{server} echo {refusal} >refusal; node out --runs 10")).says("fuzzing goes on");
    }
    for refusal in ["403 AccessDenied", "400 InvalidBucketName"] {
        lab.exits(2, &format!("{server} echo {refusal} >refusal; node out --runs 10")).says(&refusal[4..]);
    }
    let script = "echo 429 TooManyRequests >refusal
        wayfuzz run --sync s3://bucket/store -o one -i seeds --time 300 -- ./target 2>log & first=$!
        until grep -q 'fuzzing goes on' log; do sleep 0.05; done; rm refusal
        until node two --runs 0 || true; grep -qrs abcdefghi two/queue; do sleep 0.2; done
        kill $first; wait $first || test $? = 1";
    lab.ok(&format!("{server} {script}"));
}

#[test]
fn nodes_sync_over_https_with_a_server_that_they_trust() {
    let lab = sync::lab("");
    for (key, version) in [("ec -pkeyopt ec_paramgen_curve:P-256", "TLSv1_3"), ("rsa:2048", "TLSv1_2")] {
        lab.ok(&format!(
            "rm -rf one two; certify() {{ openssl req -x509 -nodes -newkey {key} -subj /CN=$1 -keyout $1.key -out $1.pem \"${{@:2}}\"; }}
            certify authority; certify stranger
            certify server -CA authority.pem -CAkey authority.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        ));
        let server = with_server("https", &format!("server.pem server.key {version}"));
        lab.ok(&format!(
            "{server} export SSL_CERT_FILE=authority.pem; node one -i seeds --runs 0; node two --runs 0; grep -r abcdefghi two/queue"
        ));
        lab.exits(2, &format!("{server} SSL_CERT_FILE=stranger.pem node three --runs 0")).says("certificate");
    }
}
