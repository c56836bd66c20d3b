//! One trial call for each brain, and the fingerprints that tell whether a name still means the same weights.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, iter};

use commonweal_agents::api::{Fingerprint, Probe, ProbeError};
use commonweal_sim::driver::RunError;
use commonweal_sim::journal::JournalError;
use indexmap::IndexMap;

use super::{Remote, Servers};
use crate::files::replace_file;
use crate::play::{INTERRUPTED, Watch};

const FILE_NAME: &str = "fingerprints.json";
const HEARTBEAT: Duration = Duration::from_millis(100);

/// By brain and model, each with the file that it was read from.
type Known = IndexMap<String, (Fingerprint, PathBuf)>;

impl Remote {
    /// What selects its weights on its server.
    fn weights(&self) -> String {
        let model = &self.settings.model;
        self.settings.lora.map_or_else(|| format!("model `{model}`"), |id| format!("model `{model}` with lora {id}"))
    }
}

impl Servers {
    /// A server that refuses a brain, or has other weights than a run in `known_from` met, stops the run here.
    /// One that does not answer leaves the brain's episodes pending.
    pub(super) fn probe<'a>(
        &self,
        folder: &Path,
        known_from: impl Iterator<Item = &'a Path>,
        watch: &mut dyn Watch,
    ) -> Result<(), RunError> {
        let (path, mut known) = (folder.join(FILE_NAME), read(known_from)?);
        let probes: Vec<_> = self.all().map(|(_, remote)| remote.brain.start_probe()).collect();
        let mut seen = Vec::new();
        for ((name, remote), probe) in self.all().zip(probes) {
            let who = format!("brain `{name}`, {}", remote.weights());
            match self.wait_for(&probe, watch) {
                Err(ProbeError::Refused(cause)) => return Err(RunError::Setup(format!("{who}: {cause}"))),
                Err(ProbeError::Unreachable(cause)) => remote.brain.withhold(cause),
                Ok(None) if known.contains_key(&who) => watch.warn(&format!(
                    "{who}: the server no longer gives log-probabilities, so its weights cannot be checked"
                )),
                Ok(None) => {}
                Ok(Some(print)) => {
                    let (first, file) = known.entry(who.clone()).or_insert_with(|| (print.clone(), path.clone()));
                    print.shift_from(first).map_or(Ok(()), |shift| Err(other_weights(&who, shift, file)))?;
                    twin_warning(remote, &print, &seen).inspect(|warning| watch.warn(warning));
                    seen.push((remote, print));
                }
            }
        }
        if known.is_empty() {
            return Ok(());
        }
        let prints: IndexMap<_, _> = known.into_iter().map(|(who, (print, _))| (who, print)).collect();
        fs::create_dir_all(folder).map_err(|cause| JournalError::Io { path: folder.into(), cause })?;
        Ok(replace_file(&path, &format!("{:#}\n", serde_json::json!(prints)))?)
    }

    fn wait_for(&self, probe: &Probe, watch: &mut dyn Watch) -> Result<Option<Fingerprint>, ProbeError> {
        let poll = || {
            watch.update(None, self);
            let interrupted = watch.is_interrupted().then(|| Err(ProbeError::Unreachable(INTERRUPTED.into())));
            interrupted.or_else(|| probe.outcome(HEARTBEAT))
        };
        iter::repeat_with(poll).flatten().next().expect("polling has no end")
    }
}

/// The fingerprints in `folders`, where the first that has a brain counts.
fn read<'a>(folders: impl Iterator<Item = &'a Path>) -> Result<Known, JournalError> {
    let mut known = Known::new();
    for path in folders.map(|folder| folder.join(FILE_NAME)) {
        let bytes = match fs::read(&path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => continue,
            read => read.map_err(|cause| JournalError::Io { path: path.clone(), cause })?,
        };
        let prints: IndexMap<String, Fingerprint> = serde_json::from_slice(&bytes).map_err(|error| {
            let cause = "this is damaged; remove it to go on without checking the servers' weights".into();
            JournalError::Damaged { path: path.clone(), line: error.line() as u64, cause }
        })?;
        prints.into_iter().for_each(|(who, print)| _ = known.entry(who).or_insert((print, path.clone())));
    }
    Ok(known)
}

fn other_weights(who: &str, shift: f64, file: &Path) -> RunError {
    RunError::Setup(format!(
        "{who}: the server has other weights under this name than when the run began: {:.0}% of the probability in a \
         trial reply went to other tokens. Serve the same weights again, or choose another folder. If you know that \
         they are the same, remove {}",
        100.0 * shift,
        file.display()
    ))
}

/// Only a warning, since an adapter may be weak, or a second name may be meant.
fn twin_warning(remote: &Remote, print: &Fingerprint, seen: &[(&Remote, Fingerprint)]) -> Option<String> {
    let neighbours = || seen.iter().filter(|(other, _)| other.settings.url == remote.settings.url);
    if neighbours().any(|(other, _)| other.weights() == remote.weights()) {
        return None;
    }
    let (twin, _) = neighbours().find(|(_, theirs)| print.is_twin_of(theirs))?;
    Some(format!(
        "{} answers just like {}; if one is an adapter, the server may not be applying it",
        remote.weights(),
        twin.weights()
    ))
}
