//! Tests that need a server or a mount. `make test-services` runs them.

use crate::lab::Lab;
use crate::{survival, sync};

#[test]
#[ignore = "needs SeaweedFS"]
fn nodes_sync_through_a_bucket_that_comes_and_goes() {
    let lab = sync::lab("");
    let [master, volume, filer, s3, rest @ ..] = [0; 8]
        .map(|_| std::net::TcpListener::bind("127.0.0.1:0").unwrap())
        .map(|socket| socket.local_addr().unwrap().port());
    let [master_rpc, volume_rpc, filer_rpc, s3_rpc] = rest;
    let script = format!(
        r#"unset ${{!AWS_@}}; mkdir data
        export AWS_ACCESS_KEY_ID=TESTKEYID77 AWS_SECRET_ACCESS_KEY=hush-hush-77 AWS_ENDPOINT_URL=http://127.0.0.1:{s3}
        node() {{ wayfuzz run -o "$@" -- ./target || test $? = 1; }}
        weed=$REPO/target/seaweedfs/bin/weed
        "$weed" server -dir=data -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false -master.electionTimeout=1s -s3 -s3.port.iceberg=0 \
            -master.volumeSizeLimitMB=64 -master.port={master} -volume.port={volume} -filer.port={filer} -s3.port={s3} -master.port.grpc={master_rpc} \
            -volume.port.grpc={volume_rpc} -filer.port.grpc={filer_rpc} -s3.port.grpc={s3_rpc} 2>data/log & server=$!
        trap 'kill -KILL $server' EXIT
        # The server makes a bucket when it is first written.
        until node one -i seeds --sync s3://fuzzing/a/b --runs 0; do kill -0 $server; sleep 0.5; done

        AWS_SECRET_ACCESS_KEY=hush-hush-78 node refused --sync s3://fuzzing/a/b --runs 0 || echo refused the key
        AWS_ENDPOINT_URL=http://127.0.0.1:{master_rpc} node alone --sync s3://fuzzing --runs 10

        wayfuzz run -o two -i bad --sync s3://fuzzing/a/b --time 300 -- ./target 2>log & second=$!
        until grep -qrs abcdefghi two/queue; do sleep 0.1; done
        kill -STOP $server; kill $second; wait $second || test $? = 1; kill -CONT $server; cat log
        node two --sync s3://fuzzing/a/b --runs 0
        node three --sync s3://fuzzing/a/b --runs 0
        wayfuzz show s3://fuzzing/a/b || test $? = 1
        grep -r -e TESTKEYID -e hush-hush one two three alone || echo no secret is stored"#
    );
    let run = lab.ok(&script);
    run.says("refused the key").says("fuzzing goes on").says("did not answer in time");
    run.says("3 nodes").says("no secret is stored").omits("hush-hush").omits("TESTKEYID");
    lab.exits(1, "wayfuzz show three").says("target.c:6");
}

#[test]
#[ignore = "needs to mount a file system, in a namespace of its own"]
fn a_full_disk_stops_the_search_with_a_sentence_and_it_resumes() {
    let lab = Lab::with_target("", &survival::fragile());
    for kilobytes in [4, 40] {
        let script = format!(
            "rm -rf out; mkdir -p disk; unshare --map-root-user --mount sh -c 'mount -t tmpfs -o size={kilobytes}k none disk
            wayfuzz run -o disk/out --runs 3000 --seed 1 -- ./target; code=$?; cp -r disk/out .; exit $code'"
        );
        let run = lab.exits(2, &script);
        survival::check_whole(&lab, &run.says("make room").says("No space left").all);
        assert_eq!(lab.fuzz("--runs 30000")["crashes"], 30);
    }
}
