//! What `--resume` compares, besides each input.

use clap::{ArgMatches, CommandFactory};
use wavelift::batch::Digest;

use super::Arguments;

/// The options that decide no output's content. Every other one counts, so a new option is safe by default.
const INCIDENTAL: [&str; 13] = [
    "inputs",
    "output",
    "stats",
    "shard",
    "resume",
    "in_place",
    "quiet",
    "verbose",
    "jobs",
    "timeout",
    "time_passes",
    "print_after",
    // Its content counts instead.
    "plugin",
];

/// The digest of this build of wavelift, the command and its options.
pub fn of_command(matches: &ArgMatches) -> Digest {
    // The size tells apart most builds that have one version number.
    let size = std::env::current_exe().and_then(|program| program.metadata()).map_or(0, |file| file.len());
    let mut digest = Digest::of(&[env!("CARGO_PKG_VERSION")]).and(size.to_le_bytes());
    let Some((name, matches)) = matches.subcommand() else { return digest };
    let definition = Arguments::command();
    let options = definition.find_subcommand(name).into_iter().flat_map(|command| command.get_arguments());
    digest = digest.and(name);
    for id in options.map(|option| option.get_id().as_str()).filter(|id| !INCIDENTAL.contains(id)) {
        for value in matches.get_raw(id).into_iter().flatten() {
            digest = digest.and(id).and(value.as_encoded_bytes());
        }
    }
    digest
}
