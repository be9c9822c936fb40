;;; reverse.el --- Settings for Dape  -*- lexical-binding: t -*-

;; Load this file from your init file.

(require 'dape)

(add-to-list 'dape-configs
             '(reverse command "reverse" command-args ("dap") :type "reverse" :request "launch"
                       :dump "crash.dump"))

(defun reverse-step-back ()
  "Go back by a line."
  (interactive)
  (dape--next-like-command (dape--live-connection 'stopped) :stepBack))

(defun reverse-continue ()
  "Go back to the previous breakpoint."
  (interactive)
  (dape--next-like-command (dape--live-connection 'stopped) :reverseContinue))
