//! A study's conditions, written out: crossed with its sweep, and with its seats swapped.

use commonweal_sim::Game;
use commonweal_sim::driver::Arm;
use toml::{Table, Value};

use super::seating::{Seating, place_of};
use super::swap::swap;
use super::sweep::{self, Axis, Point, Target};
use super::{ConditionLayout, Layout, MAX_FILE_BYTES, Problem, Study};
use crate::brains::{self, Recipe};
use crate::error::unknown;
use crate::lab::Maker;
use crate::{Error, Lab};

const MAX_CONDITIONS: usize = 10_000;

/// A condition as the study gives it.
struct Listed {
    name: String,
    seats: Seating,
    settings: Table,
    swept: Table,
}

/// A study whose conditions are being written out.
struct Expansion<'a> {
    study: &'a Study,
    lab: &'a Lab,
    maker: &'a Maker,
    layout: &'a mut Layout,
    /// What the settings and brains that were made so far take up, which a sweep multiplies.
    bytes: usize,
}

impl Study {
    /// Rewrites `layout` as a study with no sweep that lists every condition, and gives those as arms.
    pub(super) fn write_out(&self, layout: &mut Layout, lab: &Lab) -> Result<Vec<Arm>, Error> {
        let refuse = |problem| self.refuse(problem);
        let maker = lab.maker(&layout.scenario).map_err(|cause| refuse(Problem::at(&["scenario"], cause)))?;
        let listed = take_conditions(layout).map_err(refuse)?;
        let axes = sweep::axes(layout).map_err(refuse)?;
        axes.iter().try_for_each(|axis| self.check_axis(axis, &listed)).map_err(refuse)?;
        let key = if axes.is_empty() { "conditions" } else { "sweep" };
        let too_many = || refuse(Problem::at(&[key], format!("a study may have {MAX_CONDITIONS} conditions")));
        let most = Some(MAX_CONDITIONS / listed.len()).filter(|most| *most > 0);
        let grid = most.and_then(|most| sweep::grid(&axes, most)).ok_or_else(too_many)?;
        layout.brains.values_mut().for_each(|table| brains::anchor_paths(table, &self.folder));

        (maker.anchor)(&mut layout.settings, &self.folder);

        let mut expansion = Expansion { study: self, lab, maker, layout, bytes: 0 };
        let (mut arms, mut baseline) = (Vec::<Arm>::new(), None);
        for condition in &listed {
            if expansion.layout.baseline.as_ref() == Some(&condition.name) {
                baseline = Some(arms.len());
            }
            let mut names = std::collections::HashSet::new();
            for cell in &grid {
                // A brain's values would only repeat a condition in which it has no seat, and be paid for again.
                let matters = |point: &&Point| match &point.axis.target {
                    Target::Brain(brain, _) => expansion.seated(condition, cell).contains(brain),
                    _ => true,
                };
                let points: Vec<_> = cell.iter().filter(matters).copied().collect();
                if names.insert(sweep::condition_name(&condition.name, &points)) {
                    arms.push(expansion.arm(condition, &points)?);
                }
            }
        }
        if let Some(place) = baseline {
            layout.baseline = Some(arms[place].name.clone());
        }
        for axis in &axes {
            let Target::Brain(name, _) = &axis.target else { continue };
            if !arms.iter().any(|arm| arm.swept.contains_key(&axis.key)) {
                return Err(refuse(Problem::at(&["sweep", &axis.key], format!("brain `{name}` holds no seat"))));
            }
            // It may lack the very key that is swept.
            if layout.brains.get(name).is_some_and(|table| Recipe::read(table.clone(), lab).is_err()) {
                layout.brains.shift_remove(name);
            }
        }
        layout.sweep.clear();
        Ok(arms)
    }

    /// Each seat that gets another brain, that brain, and whether it is the sweep that says so.
    fn swaps_at<'a>(&'a self, points: &'a [Point]) -> impl Iterator<Item = (&'a str, &'a str, bool)> {
        let swept = points.iter().filter_map(|point| match &point.axis.target {
            Target::Seat(seat) => Some((&**seat, point.value().as_str()?, true)),
            _ => None,
        });
        self.swaps.iter().map(|(seat, brain)| (&**seat, &**brain, false)).chain(swept)
    }

    /// Refuses a key that is also set in another way, since one of the two would be dropped in silence.
    fn check_axis(&self, axis: &Axis, listed: &[Listed]) -> Result<(), Problem> {
        let refuse = |cause: String| Err(Problem::at(&["sweep", &axis.key], cause));
        let is_overridden = match &axis.target {
            Target::Seat(seat) => self.swaps.iter().any(|(other, _)| other.to_lowercase() == seat.to_lowercase()),
            _ => self.overridden.iter().any(|path| path.join(".") == axis.key),
        };
        let sets_it = |condition: &&Listed| matches!(&axis.target, Target::Setting(path) if sweep::has(&condition.settings, path));
        match listed.iter().find(sets_it) {
            Some(Listed { name, .. }) => refuse(format!("condition `{name}` sets it too")),
            None if is_overridden => {
                refuse(format!("it is overridden too; change its values with --set 'sweep.\"{}\"=[...]'", axis.key))
            }
            None => Ok(()),
        }
    }
}

/// The conditions as listed or, if none is, one for each brain.
fn take_conditions(layout: &mut Layout) -> Result<Vec<Listed>, Problem> {
    if layout.brains.is_empty() {
        return Err(Problem::at(&[], "a study needs a [brains.NAME] table with `model`, `api` or `script`"));
    }
    if layout.conditions.is_empty() {
        let alone = |name: &String| Listed {
            name: name.clone(),
            seats: Seating::all(name),
            settings: Table::new(),
            swept: Table::new(),
        };
        return Ok(layout.brains.keys().map(alone).collect());
    }
    let listed = |(name, ConditionLayout { seats, settings, swept })| Listed { name, seats, settings, swept };
    Ok(layout.conditions.drain(..).map(listed).collect())
}

impl Expansion<'_> {
    /// Adds `condition` at these points to the layout.
    fn arm(&mut self, condition: &Listed, points: &[Point]) -> Result<Arm, Error> {
        let study = self.study;
        let refuse = |problem| study.refuse(problem);
        let name = sweep::condition_name(&condition.name, points);
        let settings = self.settings_at(condition, points);
        let game = self.game(condition, &settings, &name).map_err(refuse)?;
        let listed = self.seats(condition, &game).map_err(refuse)?;
        let seats =
            listed.iter().map(|brain| self.brain_at(brain, points)).collect::<Result<_, _>>().map_err(refuse)?;
        let mut swept = condition.swept.clone();
        swept.extend(points.iter().map(|point| (point.axis.key.clone(), point.value().clone())));
        let as_json = swept.iter().map(|(key, value)| (key.clone(), serde_json::json!(value))).collect();
        let mut arm = Arm { name: name.clone(), game, seats, swept: as_json };
        for (seat, brain, is_swept) in study.swaps_at(points) {
            let holder = match self.layout.brains.contains_key(brain) {
                true => self.brain_at(brain, points).map_err(refuse)?,
                false if is_swept => study.folder.join(brain).to_string_lossy().into(),
                false => brain.into(),
            };
            swap(&mut arm, &mut self.layout.brains, seat, &holder).map_err(|cause| match is_swept {
                true => refuse(Problem::at(&["sweep", &format!("seats.{seat}")], cause)),
                false => Error::Input(format!("cannot seat {seat}={brain}: {cause}")),
            })?;
        }
        if !points.is_empty() {
            self.count(arm.game.settings().to_string().len()).map_err(refuse)?;
        }
        let seats = Seating::InOrder(arm.seats.clone());
        match self.layout.conditions.insert(name.clone(), ConditionLayout { seats, settings, swept }) {
            Some(_) => Err(refuse(Problem::at(&["sweep"], format!("two conditions would be named `{name}`")))),
            None => Ok(arm),
        }
    }

    /// A condition's own settings, with the swept ones.
    fn settings_at(&self, condition: &Listed, points: &[Point]) -> Table {
        let mut settings = points.iter().fold(condition.settings.clone(), |settings, point| match &point.axis.target {
            Target::Setting(path) => merged(settings, &sweep::nested(path, point.value())),
            _ => settings,
        });
        (self.maker.anchor)(&mut settings, &self.study.folder);
        settings
    }

    /// The brains that hold a seat of `condition` in one cell of the grid. Any problem is left for [`Self::arm`] to find.
    fn seated(&self, condition: &Listed, cell: &[Point]) -> Vec<String> {
        let after_swaps = || {
            self.study.swaps_at(cell).next()?;
            let game = self.game(condition, &self.settings_at(condition, cell), "").ok()?;
            let mut seats = self.seats(condition, &game).ok()?;
            // An adapter's folder leaves the seat with its brain.
            for (seat, brain, _) in self.study.swaps_at(cell).filter(|swap| self.layout.brains.contains_key(swap.1)) {
                seats[place_of(seat, &game.outline().seats).ok()?] = brain.into();
            }
            Some(seats)
        };
        after_swaps().unwrap_or_else(|| condition.seats.brains().cloned().collect())
    }

    /// The game under a condition's own `settings`, swept ones included. A problem is placed where it was written.
    fn game(&self, condition: &Listed, settings: &Table, name: &str) -> Result<Game, Problem> {
        let make = |own: &Table| (self.maker.from_study)(merged(self.layout.settings.clone(), own));
        make(settings).map_err(|problem| {
            let arises_with = |own: &Table| make(own).is_err_and(|other| other.cause == problem.cause);
            let is_own = problem
                .path
                .first()
                .map_or_else(|| !arises_with(&Table::new()), |key| condition.settings.contains_key(key));
            match (arises_with(&condition.settings), is_own) {
                (false, _) => in_sweep(name, problem),
                (true, true) => problem.under(&["conditions", &condition.name, "settings"]),
                (true, false) => problem.under(&["settings"]),
            }
        })
    }

    fn seats(&self, Listed { name, seats, .. }: &Listed, game: &Game) -> Result<Vec<String>, Problem> {
        let Layout { scenario, brains, .. } = &*self.layout;
        let refuse = |cause| Problem::at(&["conditions", name, "seats"], cause);
        let filled = seats.fill(scenario, &game.outline().seats).map_err(refuse)?;
        match seats.brains().find(|brain| !brains.contains_key(*brain)) {
            Some(brain) => Err(refuse(unknown("brain", brain, brains.keys().map(String::as_str)))),
            None => Ok(filled),
        }
    }

    /// The name of `brain` with its swept keys at these points. That version is added to the layout.
    fn brain_at(&mut self, brain: &str, points: &[Point]) -> Result<String, Problem> {
        let (mut table, mut own) = (self.layout.brains[brain].clone(), Vec::new());
        for point in points {
            if let Target::Brain(name, path) = &point.axis.target
                && name == brain
            {
                table = merged(table, &sweep::nested(path, point.value()));
                own.push(*point);
            }
        }
        let name = sweep::brain_name(brain, &own);
        if own.is_empty() {
            return Ok(name);
        }
        brains::anchor_paths(&mut table, &self.study.folder);
        match self.layout.brains.get(&name) {
            Some(taken) if *taken == table => {}
            Some(_) => return Err(Problem::at(&["sweep"], format!("two brains would be named `{name}`"))),
            None => {
                Recipe::read(table.clone(), self.lab).map_err(|problem| in_sweep(&name, problem))?;
                self.count(table.to_string().len())?;
                self.layout.brains.insert(name.clone(), table);
            }
        }
        Ok(name)
    }

    fn count(&mut self, bytes: usize) -> Result<(), Problem> {
        self.bytes += bytes;
        match self.bytes as u64 <= MAX_FILE_BYTES {
            true => Ok(()),
            false => Err(Problem::at(&["sweep"], format!("written out, it has over {} MB", MAX_FILE_BYTES >> 20))),
        }
    }
}

fn in_sweep(name: &str, Problem { path, cause }: Problem) -> Problem {
    let key = if path.is_empty() { String::new() } else { format!(", `{}`", path.join(".")) };
    Problem::at(&["sweep"], format!("in {name}{key}: {cause}"))
}

/// `base` with the keys of `over`, also inside tables that both have.
pub(crate) fn merged(mut base: Table, over: &Table) -> Table {
    for (key, value) in over {
        let value = match (base.remove(key), value) {
            (Some(Value::Table(inner)), Value::Table(over)) => merged(inner, over).into(),
            _ => value.clone(),
        };
        base.insert(key.clone(), value);
    }
    base
}
