//! Repositories, pinned by their commit.

use bailiwick_manifest::{Located, RepoSource};
use bailiwick_resolve::Bound;
use camino::Utf8Path;

use super::Pinned;
use crate::cache::Cache;
use crate::error::{Error, Result};
use crate::git::{Address, Mirror};
use crate::mounter::Mounter;
use crate::path::ImagePath;
use crate::plan::{Content, add};

/// Submodules can nest, and so multiply.
const MAX_SUBMODULES: usize = 1_000;

/// Each repository of a composition, and its place.
pub(crate) fn repositories(bound: &Bound) -> Result<Vec<(ImagePath, &Located<RepoSource>)>> {
    let folders = [("repos", &bound.repos), ("references/external-projects", &bound.external_projects)];
    let repos = folders.into_iter().flat_map(|(folder, repos)| repos.iter().map(move |repo| (folder, repo)));
    repos.map(|(folder, repo)| Ok((ImagePath::new(folder)?.join(&repo.name)?, repo))).collect()
}

impl Pinned {
    /// Adds a repository, with its submodules if it asks for them. A relative path starts at `tier`.
    pub(super) fn add_repository(
        &mut self,
        (mounter, cache): (&Mounter, &Cache<'_>),
        path: ImagePath,
        repo: &RepoSource,
        tier: Option<&Utf8Path>,
    ) -> Result<()> {
        let permitted = |address: Address, written: &str| match (mounter.permits)(&address.url) {
            true => Ok(address),
            false => Err(Error::RepositoryNotPermitted { url: Address::new(written).url }),
        };
        let address = Address::locate(&repo.url, tier.filter(|_| !repo.from_input), mounter)?;
        let address = if repo.from_input { permitted(address, &repo.url)? } else { address };
        let (mut pending, mut count) = (vec![(path, address, repo.reference.clone())], 0);
        while let Some((path, address, reference)) = pending.pop() {
            let mirror = Mirror::lock(cache, &address)?;
            let mut repository = mirror.pin(reference.as_deref())?;
            let submodules =
                if repo.submodules { mirror.submodules(&repository.commit)? } else { Vec::new() };
            count += submodules.len();
            if count > MAX_SUBMODULES {
                return Err(address.fault(format_args!("it has over {MAX_SUBMODULES} submodules")));
            }
            for submodule in submodules {
                let named = || submodule.address(&address).and_then(|it| permitted(it.clone(), &it.url));
                let found = submodule.clone_in(&address).map_or_else(named, Ok)?;
                repository.submodules.insert(submodule.name, found.url.clone());
                pending.push((path.join(&submodule.path)?, found, Some(submodule.commit)));
            }
            add(&mut self.contents, path, Content::Repository(repository))?;
            self.addresses.push(address.clone());
        }
        Ok(())
    }
}
