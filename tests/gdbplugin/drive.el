;;; drive.el --- Works Dape as a user would, and prints its panes  -*- lexical-binding: t -*-

(defvar stops 0)
(add-hook 'dape-stopped-hook (lambda () (cl-incf stops)))

(defun await (is-done)
  "Wait until IS-DONE says so, and the adapter has answered every request."
  (with-timeout (100 (error "No answer"))
    (while (not (and (funcall is-done) (zerop (jsonrpc-continuation-count dape--connection))))
      (accept-process-output nil 0.05))))

(defun pane (mode)
  "The buffer of MODE, brought up to date."
  (with-current-buffer (dape--info-get-buffer-create mode (and (eq mode 'dape-info-scope-mode) 0))
    (let ((inhibit-read-only t))
      (erase-buffer))
    (dape--info-revert)
    (await (lambda () (not (memq dape--info-debounce-timer timer-list))))
    (current-buffer)))

(defun show-panes ()
  (dolist (mode '(dape-info-stack-mode dape-info-scope-mode))
    (princ (with-current-buffer (pane mode) (buffer-string))))
  (princ "\n@@@\n"))

(defun move (command &rest arguments)
  (let ((before stops))
    (apply command arguments)
    (await (lambda () (and (> stops before) (dape--live-connection 'stopped t)
                           (plist-get (dape--current-stack-frame dape--connection) :scopes))))
    (show-panes)))

(defun open-dump (&rest options)
  (move #'dape (append options (alist-get 'reverse dape-configs))))

(defun at-variable (name command)
  (with-current-buffer (pane 'dape-info-scope-mode)
    (goto-char (point-min))
    (re-search-forward (concat "^[-+ ]*" name " "))
    (cl-letf (((symbol-function 'completing-read) (lambda (&rest _) "write")))
      (call-interactively command)
      (await #'always))))
