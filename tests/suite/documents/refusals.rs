//! Tests documents that cannot be read, and reader processes that crash or hang.

use super::{fixture, reader, shown};
use crate::{message_context::sends, rig::assert_has, skills_on_disk::zipped};

/// The file with another size for its last part in the archive's directory.
fn declaring(name: &str, size: u32) -> Vec<u8> {
    let mut bytes = fixture(name);
    let entry = bytes.windows(4).rposition(|start| start == b"PK\x01\x02").unwrap();
    bytes[entry + 24..entry + 28].copy_from_slice(&size.to_le_bytes());
    bytes
}

#[tokio::test]
async fn the_cause_is_named_in_both_languages_and_nothing_is_read_as_garbage() {
    let named = |name| (name, fixture(name));
    let cut = |name| (name, fixture(name)[..700].to_vec());
    let unmarked = "a,b\n1,2\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let cases = [
        (named("scan.pdf"), ["a scan", "扫描件"]),
        (named("unmapped-font.pdf"), ["its fonts", "字体"]),
        (named("locked.pdf"), ["encrypted", "已加密"]),
        (named("locked.xlsx"), ["encrypted", "已加密"]),
        (named("old.xls"), ["old Office format", "旧版"]),
        (("old.doc", br"{\rtf1\ansi Hello}".into()), ["old Office format", "旧版"]),
        (cut("policy.pdf"), ["damaged", "已损坏"]),
        (cut("policy.docx"), ["damaged", "已损坏"]),
        (cut("orders.xlsx"), ["damaged", "已损坏"]),
        (("lying.xlsx", declaring("orders.xlsx", 1)), ["damaged", "已损坏"]),
        (named("bomb.pdf"), ["unpacks", "解压"]),
        (("bomb.docx", declaring("policy.docx", 1 << 30)), ["unpacks", "解压"]),
        (("bomb.xlsx", declaring("orders.xlsx", 1 << 30)), ["unpacks", "解压"]),
        (("unmarked.csv", unmarked), ["not UTF-8", "不是 UTF-8"]),
    ];
    for (language, locale) in ["en", "zh-CN"].into_iter().enumerate() {
        let (world, _bot) = reader(&format!("locale = {locale:?}")).await;
        for ((name, bytes), causes) in &cases {
            let notice = sends(&world, name, bytes.clone()).await.expect(name);
            assert_has!(notice, name, causes[language]);
            assert!(!world.model.last_request().contains("It reads"), "{name}");
        }
    }
}

#[tokio::test]
async fn another_kind_of_archive_is_kept_for_a_script_without_complaint() {
    let (world, _bot) = reader("").await;
    assert_has!(shown(&world, "logs.zip", zipped(&[("a.log", "up")])).await, "a script may");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_reader_is_confined_and_its_crash_or_hang_costs_only_that_file() {
    use std::{fs, time::Duration};

    use nix::{
        sys::signal::{Signal, kill},
        unistd::Pid,
    };

    let (world, bot) = reader("").await;
    let about = |id: &str, what: &str| fs::read_to_string(format!("/proc/{id}/{what}"));
    let children = |id: &String| {
        let threads = fs::read_dir(format!("/proc/{id}/task")).into_iter().flatten().flatten();
        let lists = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children")));
        Vec::from_iter(lists.collect::<String>().split_whitespace().map(str::to_owned))
    };
    let confined_child = || {
        let mut family = children(&bot.pid().to_string());
        family.extend(Vec::from_iter(family.iter().flat_map(children)));
        family.into_iter().find(|id| {
            about(id, "cmdline").is_ok_and(|line| line.contains("read-document\0pdf"))
                && about(id, "limits").is_ok_and(|limits| limits.contains("1073741824"))
        })
    };
    let network = |id: &str| fs::read_link(format!("/proc/{id}/ns/net")).unwrap();
    for (signal, cause) in [(Signal::SIGKILL, "crashed"), (Signal::SIGSTOP, "took too long")] {
        // It keeps its reader busy for long enough to be found.
        let slow = [fixture("bomb.pdf"), cause.into()].concat();
        let meddling = crate::rig::wait_or_panic("a reader", async {
            loop {
                if let Some(id) = confined_child() {
                    let environment = about(&id, "environ").unwrap().replace("PWD=/\0", "");
                    assert_eq!(environment, "RAYON_NUM_THREADS=1\0");
                    let configuration = world.path("teamhand.toml");
                    assert!(about(&id, &format!("root{}", configuration.display())).is_err());
                    assert_ne!(network(&id), network("self"));
                    kill(Pid::from_raw(id.parse().unwrap()), signal).unwrap();
                    return;
                }
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        });
        let (notice, ()) = tokio::join!(sends(&world, "slow.pdf", slow), meddling);
        assert_has!(notice.unwrap(), cause);
    }
    assert_has!(shown(&world, "next.pdf", fixture("policy.pdf")).await, "Leave policy");
    assert_eq!(confined_child(), None);
}
