package builder

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/api/guestv1"
	"github.com/paddock-sandbox/paddock/dataplane/template"
)

const (
	// maxEnv bounds a template's variables together, which each of its sandboxes' rows holds.
	maxEnv = 64 << 10
	// maxPath is Linux's own limit.
	maxPath = 4095
)

var (
	validUser = regexp.MustCompile(`^\w[\w.-]{0,31}(:\w[\w.-]{0,31})?$`)
	// reference matches an escaped dollar, $NAME, ${NAME} with an optional :- or :+ and word, or else the start of any other ${.
	reference = regexp.MustCompile(`\\\$|\$([A-Za-z_]\w*)|\$\{(\w+)(?::([+-])([^{}]*))?\}|\$\{`)
	// homes are known without asking a guest: every image has these two users.
	homes = map[string]string{"root": "/root", template.DefaultUser: "/home/" + template.DefaultUser}
)

var errEnvTooLarge = fmt.Errorf("a template's variables are limited to %d KiB together", maxEnv>>10)

// settings are what a step inherits from those before it. They follow from the recipe alone, so cached steps need no guest.
type settings struct {
	User, Workdir string
	Env           map[string]string
}

// expand replaces $NAME, ${NAME}, ${NAME:-word} and ${NAME:+word}, as a Dockerfile does. Quotes are plain text, and so is a backslash unless a dollar follows.
func (s settings) expand(text string) (_ string, err error) {
	size := 0
	text = reference.ReplaceAllStringFunc(text, func(found string) string {
		if err != nil {
			return ""
		}
		parts := reference.FindStringSubmatch(found)
		value, operator := s.variable(parts[1]+parts[2]), parts[3]
		switch {
		case found == `\$`:
			return "$"
		case found == "${":
			err = errors.New(`a value may have $NAME, ${NAME}, ${NAME:-word} and ${NAME:+word}, and no other "${": write \$ for a dollar`)
		case operator == "-" && value == "", operator == "+" && value != "":
			value, err = s.expand(parts[4])
		}
		if size += len(value); size > maxEnv {
			err = errEnvTooLarge
		}
		return value
	})
	return text, err
}

// variable also knows the two that a guest sets by itself.
func (s settings) variable(name string) string {
	if value, ok := s.Env[name]; ok {
		return value
	}
	return map[string]string{"PATH": guestv1.DefaultPath, "HOME": homes[s.User]}[name]
}

func (s settings) user(text string) (string, error) {
	name, err := s.expand(text)
	if err == nil && !validUser.MatchString(name) {
		return "", fmt.Errorf("%.100q is not a user's name or number, with an optional colon and group", name)
	}
	return name, err
}

// after returns the settings that follow a step.
func (s settings) after(step Step) (next settings, err error) {
	switch next = s; step.Type {
	case "USER":
		next.User, err = s.user(step.arg(0))
	case "WORKDIR":
		if next.Workdir, err = s.expand(step.arg(0)); !path.IsAbs(next.Workdir) {
			next.Workdir = path.Join("/", s.Workdir, next.Workdir)
		}
		if len(next.Workdir) > maxPath {
			return s, errors.New("the directory's path is too long")
		}
	case "ENV":
		next.Env = map[string]string{}
		maps.Copy(next.Env, s.Env)
		size := len(template.NewEnv(s.Env))
		for pair := range slices.Chunk(step.Args, 2) {
			name := pair[0]
			if name == "" || strings.Contains(name, "=") {
				return s, fmt.Errorf("a variable's name is empty or holds %q", "=")
			}
			value, err := s.expand(pair[1])
			if err != nil {
				return s, fmt.Errorf("%.100s: %w", name, err)
			}
			if size += len(name) + len(value) - len(next.Env[name]); size > maxEnv {
				return s, errEnvTooLarge
			}
			next.Env[name] = value
		}
	}
	return next, err
}
