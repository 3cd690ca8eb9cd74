//! Handlebars and Vue prompts.

use test_support::packages;

use crate::fixture::{Project, RUNTIMES};

/// It would lose something to HTML, Markdown, Handlebars or Vue, if any of them took it for its own.
const TEXT: &str = "<b>a_b_c</b> &amp; *{{ x }}* \\n [1]\n  - two\n\n```js\né";

#[test]
fn a_users_text_stays_text() {
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{}")
            .with("text", TEXT)
            .with("src/prompts/plain.md", "\u{feff}Say:\r\n{{text}}\r\n")
            .with("src/prompts/page.vue", "\u{feff}<script setup>\r\ndefineProps(['text'])\r\n</script>\r\n<template>\r\n<p>\r\n {{ text }}\r\n</p>\r\n<pre>{{ text }}</pre><Plain :text='text' /></template>");
        assert_eq!(
            project.sh(r#"bailiwick prompt plain -i "text=$(cat text)""#).ok(),
            format!("Say:\n{TEXT}\n")
        );
        assert_eq!(
            project.sh(r#"bailiwick prompt page -i "text=$(cat text)""#).ok(),
            format!("{TEXT}\n\n````\n{TEXT}\n````\n\nSay:\n{TEXT}\n")
        );
    }
}

#[test]
fn markdown_in_a_template_keeps_its_lines() {
    let template = "<template>\r\n    # {{ title }}\r\n\r\n    - a &amp; b\r\n      - {{ 1 }}\r\n      - {{ 2 }}\r\n\r\n    <p>\r\n one\r\n two</p>\r\n</template>";
    for script in ["", "<script setup>defineProps(['title'])</script>"] {
        let project = Project::new("bun", "{}").with("src/prompts/p.vue", &format!("{script}{template}"));
        assert_eq!(
            project.sh("bailiwick prompt p -i title=T").ok(),
            "# T\n\n- a & b\n  - 1\n  - 2\n\none two\n"
        );
    }
}

#[test]
fn handlebars_has_blocks_partials_and_limits() {
    let project = Project::new("bun", "{}")
        .with(
            "src/prompts/list.md",
            "{{#each items}}\n{{> parts/item}}\n{{/each}}\nv{{version}} {{json items}}",
        )
        .with("src/prompts/parts/item.md", "- {{this}}\n")
        .with("src/prompts/a.md", "{{> b}}")
        .with("src/prompts/b.md", "{{> a}}")
        .with("src/prompts/deep.md", &"{{#if a}}".repeat(100_000))
        .with("src/prompts/open.md", "\n{{#if a}}");
    assert_eq!(
        project.sh("bailiwick prompt list -i items=[1] -i version=1.10").ok(),
        "- 1\nv1.10 [\n  1\n]\n"
    );
    project.write(
        "src/prompts/count.md",
        "{{#if a.length}}{{ a.length }}{{/if}} {{b.length}} a.length \\{{a.length}} {{c.d}}.",
    );
    let counted = project
        .sh(r#"bailiwick prompt count -i a=[1,2] -i 'b={"length": 9}'"#)
        .ends(0, "`{{c.d}}` has no value");
    assert_eq!(counted.stdout, "2 9 a.length {{a.length}} .\n");
    project.write("src/prompts/data.md", "{{tags}} {{#if tags}}{{ log }}{{/if}}\n  {{> parts/data}}");
    project.write("src/prompts/parts/data.md", "{{{tasks}}}");
    assert_eq!(
        project.sh(r#"bailiwick prompt data -i tags=[1,2] -i log=ok -i 'tasks=[{"id": 1}]'"#).ok(),
        "[1, 2] ok\n  [\n    {\n      \"id\": 1\n    }\n  ]\n"
    );
    project.write("src/prompts/data.md", "{{shout name}}");
    project.sh("bailiwick prompt data").ends(1, "there is no helper `shout`");
    project.sh("bailiwick prompt a").ends(1, "include each other");
    project.sh("bailiwick prompt deep").ends(1, "nests more than");
    project.sh("bailiwick prompt open").ends(1, "prompts/open.md");
    project.sh("bailiwick prompt lsit").ends(1, "did you mean `list`?");
}

#[test]
fn vue_is_the_real_one() {
    for runtime in RUNTIMES {
        let project = Project::new(runtime, "{ workspace: true }")
            .with("src/lib/props.ts", "export interface Props { size: number; loud?: boolean }")
            .with("src/tools/math.ts", "export const twice = (n: number): number => n * 2")
            .with("src/components/Section.vue", "<template><h2><slot name='title' /></h2><slot /></template>")
            .with("src/components/Down.vue", "<script setup>defineProps(['n'])</script><template>{{ n }}<Down v-if='n' :n='n - 1' /></template>")
            .with("src/prompts/note.md", "own note")
            .with("src/prompts/old.vue", "<script>export default { components: { Word: { template: '<i>options</i>' } } }</script><template><Word /></template>")
            .with(".agents/prompts/note.md", "shared note")
            .with(".agents/prompts/team.vue", "<template><Note /></template>")
            .with(
                "src/prompts/all.vue",
                "<script setup lang='ts'>
                 import { computed } from 'vue'
                 import Older from './old.vue'
                 import type { Props } from '../lib/props'
                 const props = defineProps<Props>()
                 const doubled = await twice(props.size)
                 const label = computed(() => `Size ${doubled}`)
                 </script>
                 <template>
                   <!-- unseen -->
                   <Section><template #title>{{ label }}</template><p><Down :n='2' /> <Older /></p></Section>
                   <note><Note /></note>
                   <WorkspaceTeam />
                 </template>
                 <style>p { color: red }</style>",
            );
        let rendered = "## Size 8\n\n210 *options*\n\n<note>\nown note\n</note>\n\nshared note\n";
        assert_eq!(project.sh("bailiwick prompt all -i size=4").ok(), rendered);
        project.sh("bailiwick prompt all").ends(1, "Missing required prop: \"size\"");
        // The compiled copy is kept, but not past a change to the type that it came from.
        project.write("src/lib/props.ts", "export interface Props { size: number; name: string }");
        project.sh("bailiwick prompt all -i size=4").ends(1, "\"name\"");
    }
}

#[test]
fn a_vue_prompt_with_a_fault_gives_no_text() {
    let project = Project::new("bun", "{}").with(
        "src/prompts/Inner.vue",
        "<script setup>await null; throw new Error('no data')</script><template>a</template>",
    );
    for (text, fault) in [
        ("<template><p>a</p><Inner /></template>", "no data"),
        ("<template><Nowhere /></template>", "no prompt or component is named `Nowhere`"),
        ("<template><no-where /></template>", "named `no-where`"),
        ("<script setup>defineProps(['key'])</script><template>a</template>", "reserved"),
        ("<template>\n<p>a</template>", "line 2, column 1: Element is missing end tag"),
        ("<template>{{ a.b.c }}</template>", "TypeError"),
        ("<script setup>await axon.prompt('p')</script><template>a</template>", "nest more than"),
    ] {
        project.write("src/prompts/p.vue", text);
        assert_eq!(project.sh("bailiwick prompt p").ends(1, fault).stdout, "");
    }
}

#[test]
fn prepare_installs_vue_where_the_project_has_none() {
    // This npm gives the Vue that the tests have, as they reach no registry.
    let npm = format!("#!/bin/sh\necho \"$@\" >>$HOME/asked; ln -s {} .", packages());
    let project = Project::bare("bun").with("axon.config.ts", "export default defineAgent({})");
    let project = project
        .with("src/boot.vue", "<template><h1>Hi</h1></template>")
        .with("../bin/npm", "#!/bin/sh\necho offline >&2; exit 1");
    project.sh("bailiwick prompt boot").ends(1, "run `bailiwick prepare`");
    project.sh("bailiwick prepare").ends(1, "offline");
    project.write("../bin/npm", &npm);
    project.sh("bailiwick prepare; bailiwick prepare").ok();
    assert_eq!(project.read("../home/asked").matches("--ignore-scripts").count(), 1);
    assert_eq!(project.sh("bailiwick prompt boot").ok(), "# Hi\n");
    assert!(!project.place.path("node_modules").exists());
}
