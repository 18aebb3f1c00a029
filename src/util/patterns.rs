//! Names that may stand for many files: a folder, or a glob such as `src/*.cu`.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

pub fn is_glob(name: &str) -> bool {
    name.contains(['*', '?'])
}

pub struct PathPattern {
    /// The folders before the first wildcard, or the whole path if there is none.
    pub start: PathBuf,
    glob: Option<GlobMatcher>,
}

impl PathPattern {
    pub fn new(text: &str) -> Result<PathPattern, String> {
        let parts = Path::new(text).components().filter(|part| *part != Component::CurDir);
        let whole: PathBuf = parts.collect();
        let start = whole.iter().take_while(|part| !is_glob(&part.to_string_lossy())).collect();
        let compile = || GlobBuilder::new(&whole.to_string_lossy()).literal_separator(true).build();
        let glob = is_glob(text).then(compile).transpose().map_err(|error| error.to_string())?;
        Ok(PathPattern { start, glob: glob.map(|glob| glob.compile_matcher()) })
    }

    /// Whether it names this file, or a folder that the file is in.
    pub fn matches(&self, path: &Path) -> bool {
        let is_named = |glob: &GlobMatcher| path.ancestors().any(|above| glob.is_match(above));
        path.starts_with(&self.start) && self.glob.as_ref().is_none_or(is_named)
    }
}

#[cfg(test)]
mod tests {
    use super::PathPattern;

    #[test]
    fn a_star_stays_in_its_folder_and_a_folder_holds_all_below_it() {
        let matching = |pattern: &str| {
            let pattern = PathPattern::new(pattern).unwrap();
            let paths = ["a.cu", "src/b.cu", "src/b.h", "src/old/c.cu", "src2/d[1].cu"];
            paths.into_iter().filter(|path| pattern.matches(path.as_ref())).collect::<Vec<_>>()
        };
        assert_eq!(matching("*.cu"), ["a.cu"]);
        assert_eq!(matching("./src/*.{cu,h}"), ["src/b.cu", "src/b.h"]);
        assert_eq!(matching("src/**/*.cu"), ["src/b.cu", "src/old/c.cu"]);
        assert_eq!(matching("src/"), ["src/b.cu", "src/b.h", "src/old/c.cu"]);
        assert_eq!(matching("src2/d[1].cu"), ["src2/d[1].cu"]);
    }
}
