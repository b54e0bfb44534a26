//! The examples at the end of each `--help`.

/// Each is shown under every command that it begins with. Those of the first group also stand for `coracle` itself.
const FIRST_STEPS: [(&str, &str); 4] = [
    ("up", "Start a cluster, until Ctrl-C"),
    ("run -- go test ./...", "Give a test suite a cluster of its own"),
    ("why deploy/web", "Find out what a rollout is waiting for"),
    ("doctor", "See whether real containers can run here"),
];
const OTHERS: &[(&str, &str)] = &[
    ("up --detach --nodes 1 --image web.tar", "One node, with an image from `docker save`"),
    ("up --timing fast --event-ttl 5m", "Quick to notice failures, and to forget events"),
    ("down --purge", "Stop the cluster, and delete it"),
    ("run --nodes 0 --from-snapshot base.snapshot -- pytest", "Begin with prepared objects"),
    ("status -o json", "For a script"),
    ("logs kubelet/node-1 -f", "Follow one component"),
    ("kubeconfig --merge", "Add the context `coracle` to ~/.kube/config"),
    ("image import web.tar", "From `docker save`"),
    ("image pull nginx:1.14.2", "From its registry"),
    ("node add", "One more node"),
    ("node stop node-2 --grace 15s", "Shut a node down, and then cut its power"),
    ("invite", "Print what to run on the other machine"),
    ("join 192.168.1.5:6443 --token node04.0123456789abcdef --fingerprint sha256:HEX", "As `coracle invite` prints it"),
    ("snapshot save base.snapshot", "While the cluster runs"),
    ("snapshot restore base.snapshot", "Go back to that moment"),
    ("chaos kill scheduler --for 30s", "New pods stay Pending meanwhile"),
    ("chaos api error --code 503 --kind pods --probability 0.5", "Fail half the requests for pods"),
    ("chaos run --seed 7", "A minute of random faults, and then the checks"),
    ("trace deploy/web --follow", "Each write as it happens"),
    ("trace --all", "All that followed from what anybody did"),
    ("check -f deploy/", "Review a folder of manifests"),
    ("recommend deploy/web", "From what its pods really use"),
    ("dashboard", "Print an address to open in a browser"),
    ("completions bash", "Save this as ~/.local/share/bash-completion/completions/coracle"),
];

pub fn with_examples(root: clap::Command) -> clap::Command {
    let subcommands = root.mut_subcommands(|command| {
        let name = command.get_name().to_owned();
        let own = FIRST_STEPS.iter().chain(OTHERS).filter(|(line, _)| line.split(' ').next() == Some(&name));
        command.after_help(section(own))
    });
    subcommands.after_help(section(FIRST_STEPS.iter()))
}

fn section<'a>(examples: impl Iterator<Item = &'a (&'a str, &'a str)>) -> String {
    examples.fold("Examples:".to_owned(), |text, (line, purpose)| format!("{text}\n  # {purpose}\n  coracle {line}"))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;
    use crate::Command;

    #[test]
    fn every_command_has_an_example_and_every_example_parses() {
        let root = with_examples(Command::command());
        for command in root.get_subcommands().filter(|command| !command.is_hide_set()) {
            assert!(command.get_after_help().unwrap().to_string().contains("coracle"), "{}", command.get_name());
        }
        for (line, _) in FIRST_STEPS.iter().chain(OTHERS) {
            let line = format!("coracle {}", line.replace("HEX", &"0".repeat(64)));
            assert_eq!(root.clone().try_get_matches_from(line.split(' ')).err().map(|it| it.to_string()), None);
        }
    }

    #[test]
    fn the_manual_names_every_command_and_flag() {
        let pages = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")).unwrap();
        let manual: String = pages.filter_map(|page| std::fs::read_to_string(page.unwrap().path()).ok()).collect();
        let (root, mut missing) = (Command::command(), Vec::new());
        let components = root.find_subcommand("component").unwrap().get_subcommands();
        let mut commands = Vec::from_iter(root.get_subcommands().filter(|it| !it.is_hide_set()).chain(components));
        while let Some(command) = commands.pop() {
            let flags = command.get_arguments().filter(|flag| !flag.is_hide_set()).filter_map(|flag| flag.get_long());
            let words = flags.map(|flag| format!("--{flag}")).chain([command.get_name().to_owned()]);
            missing.extend(
                words.filter(|word| !manual.contains(word)).map(|word| format!("{} {word}", command.get_name())),
            );
            commands.extend(command.get_subcommands());
        }
        assert_eq!(missing, [""; 0]);
    }
}
