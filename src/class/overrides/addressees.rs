//! Whom each entry of the overrides is about: everyone that a hand-in counts for, or one member.

use std::collections::HashMap;

use crate::report::group::Group;

/// The names that one hand-in's entries may have.
#[derive(Default)]
pub(super) struct Addressees {
    pub everyone: Vec<String>,
    /// By the member's id.
    pub members: Vec<(String, Vec<String>)>,
}

/// The names of each hand-in, by its id. Where a name has two meanings, a student's own id wins over
/// a group's name, and that over an alias. `whole_groups` are ids that mean the whole hand-in
/// although a student has them too.
pub(super) fn of_handins(
    handins: &[(&str, Option<&Group>)],
    whole_groups: &[String],
) -> HashMap<String, Addressees> {
    let mut owners: HashMap<String, (u8, Vec<String>)> = HashMap::new();
    let mut claim = |name: &str, rank: u8, owner: &str| {
        let (best, claimants) = owners.entry(name.to_lowercase()).or_insert((rank, Vec::new()));
        if rank < *best {
            (*best, *claimants) = (rank, Vec::new());
        }
        if rank == *best && !claimants.iter().any(|other| other == owner) {
            claimants.push(owner.to_owned());
        }
    };
    let (as_student, as_handin, as_group) =
        (|id: &str| format!("student {id}"), |id: &str| format!("work {id}"), joined_ids);
    for &(id, group) in handins {
        let Some(group) = group else {
            claim(id, 1, &as_handin(id));
            continue;
        };
        if whole_groups.iter().any(|whole| whole == id) {
            claim(id, 0, &as_handin(id));
        } else if group.members.iter().all(|member| member.id != id) {
            claim(id, 1, &as_handin(id));
        }
        for name in [&group.name, &as_group(group)] {
            claim(name, 2, &as_group(group));
        }
        for member in &group.members {
            claim(&member.id, 1, &as_student(&member.id));
            member.aliases.iter().for_each(|alias| claim(alias, 3, &as_student(&member.id)));
        }
    }

    let mut names: HashMap<String, Vec<String>> = HashMap::new();
    for (name, (_, claimants)) in owners {
        if let [owner] = &claimants[..] {
            names.entry(owner.clone()).or_default().push(name);
        }
    }
    let names_of = |owner: String| names.get(&owner).cloned().unwrap_or_default();
    let addressees = |&(id, group): &(&str, Option<&Group>)| {
        let mut everyone = names_of(as_handin(id));
        everyone.extend(group.into_iter().flat_map(|group| names_of(as_group(group))));
        let members = group.iter().flat_map(|group| &group.members);
        let members = members.map(|member| (member.id.clone(), names_of(as_student(&member.id))));
        (id.to_owned(), Addressees { everyone, members: members.collect() })
    };
    handins.iter().map(addressees).collect()
}

fn joined_ids(group: &Group) -> String {
    group.members.iter().map(|member| member.id.as_str()).collect::<Vec<_>>().join("+")
}

impl Addressees {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.everyone.iter().chain(self.members.iter().flat_map(|(_, names)| names))
    }
}
