//! Outputs that are links, or that two commands share.

use crate::common::{Workspace, clean};

#[test]
#[cfg(unix)]
fn an_output_through_a_link_replaces_its_target_and_keeps_its_mode() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let workspace = Workspace::with("old");
    std::fs::set_permissions(workspace.path("data.csv"), PermissionsExt::from_mode(0o640)).unwrap();
    for (link, target) in [
        ("link.csv", "data.csv"),
        ("chain.csv", "link.csv"),
        ("dangling.csv", "new/paths.csv"),
        ("loop.csv", "loop.csv"),
    ] {
        symlink(target, workspace.path(link)).unwrap();
    }
    for (link, target) in [("chain.csv", "data.csv"), ("dangling.csv", "new/paths.csv")] {
        workspace.run(0, &format!("simulate ou --paths 1 --out {link}"));
        assert!(workspace.path(link).is_symlink());
        assert!(workspace.read(target).starts_with(b"series,"));
    }
    assert_eq!(workspace.path("data.csv").metadata().unwrap().permissions().mode() & 0o777, 0o640);
    workspace.refuses(1, "simulate ou --paths 1 --out loop.csv", &["loop of symbolic links"]);
}

#[test]
fn a_second_fit_to_one_output_leaves_the_checkpoints_of_the_first() {
    let workspace = Workspace::with(clean());
    std::fs::create_dir(workspace.path("model.checkpoints")).unwrap();
    workspace.write("model.checkpoints/direct.checkpoint", "of the first fit");
    let lock = std::fs::File::create(workspace.path("model.checkpoints/lock")).unwrap();
    lock.lock().unwrap();
    assert!(workspace.fit("--model linear").contains("another fit is using it"));
    assert_eq!(workspace.read("model.checkpoints/direct.checkpoint"), b"of the first fit");
    lock.unlock().unwrap();
    workspace.fit("--model linear");
    assert!(!workspace.path("model.checkpoints").exists());
}
