//! The README's first steps: apply a Deployment, delete a pod, and see who brings it back.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::harness::{self, Coracle, Kubectl, fails, succeeds, until};

fn a_deleted_pod_comes_back(kubectl: &Kubectl) {
    assert_eq!(kubectl.run("apply -f examples/nginx.yaml"), "deployment.apps/nginx created\n");
    kubectl.run("rollout status deployment/nginx --timeout=120s");
    let before = kubectl.until_ready("pods", 3);

    kubectl.run(&format!("delete pod {}", before[0]));
    let after = kubectl.until_ready("pods", 3);
    let new: Vec<_> = after.iter().filter(|name| !before.contains(name)).collect();
    assert_eq!(new.len(), 1, "{before:?} became {after:?}");

    let credits_the_controller = |line: &str| {
        ["SuccessfulCreate", "replicaset-controller", new[0].as_str()].iter().all(|word| line.contains(word))
    };
    until(|| kubectl.run("describe rs"), |text| text.lines().any(credits_the_controller));
}

#[test]
#[ignore = "needs root"]
fn as_root_with_real_containers() {
    let (_cluster, kubectl) = harness::with_containers(3);
    a_deleted_pod_comes_back(&kubectl);
    harness::until_text(|| kubectl.run("logs deployment/nginx"), "start worker process");
}

#[test]
fn as_an_ordinary_user_on_simulated_nodes() {
    const NOBODY: u32 = 65534;
    let home = tempfile::tempdir().unwrap();
    std::fs::set_permissions(home.path(), PermissionsExt::from_mode(0o777)).unwrap();
    // The build may be in a folder that only root can enter.
    let program = home.path().join("coracle");
    succeeds(Command::new("install").arg(Coracle::program()).arg(&program));
    let coracle = |line: &str| {
        let mut command = Command::new(&program);
        command.env_clear().env("HOME", home.path()).current_dir(home.path()).args(line.split_whitespace());
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    };

    assert!(fails(&mut coracle("up --detach --runtime oci")).contains("cannot run real containers"));
    let up = coracle(&format!("up --detach --owner {}", std::process::id())).output().unwrap();
    let (printed, notice) = (String::from_utf8(up.stdout).unwrap(), String::from_utf8(up.stderr).unwrap());
    assert!(up.status.success() && notice.contains("simulated nodes") && notice.contains("root"), "{notice}");
    let kubeconfig = home.path().join(".local/state/coracle/kubeconfig");
    assert!(printed.contains(&format!("\nexport KUBECONFIG={}\n", kubeconfig.display())), "{printed}");

    a_deleted_pod_comes_back(&Kubectl::new(&kubeconfig));
    succeeds(&mut coracle("down --purge"));
    assert!(!kubeconfig.parent().unwrap().exists());
}
